"""Where a process trains: on its own machine, or on a Ray cluster."""

import os
import sys

from apple_server.settings import Settings
from apple_server.storage.blobs import Blobs
from apple_server.storage.places import require_driver
from apple_server.workers.crew import Crew


def crew_for(settings: Settings, blobs: Blobs, cpu_workers: int) -> Crew:
    if not (settings.ray_address and settings.jobs):
        return Crew(cpu_workers)
    require_driver("ray")
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or a call after the end starts a cluster here
    hook = sys.excepthook
    from apple_server.workers.remote.cluster import Cluster
    from apple_server.workers.remote.crew import RemoteCrew

    sys.excepthook = hook  # Ray's would send the text of an error to the head
    return RemoteCrew(Cluster(settings.ray_address, blobs, settings.lease_seconds))
