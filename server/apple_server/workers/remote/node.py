"""A node of the cluster, as the registry sees it: a host, for as long as that answers."""

import threading
import time
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from apple_server.workers.remote.host import Host
from apple_server.workers.worker import WorkerLostError

START_SECONDS = 120.0
RENEWALS = 10
"""In the term of a lease."""
LANES = 3
"""A pool may have so many tasks at work on each core or GPU."""


class Node:
    def __init__(self, listed: dict[str, Any], lease_seconds: float) -> None:
        """`listed` is an item of `ray.nodes()`."""
        self.id: str = listed["NodeID"]
        self.name = f"{listed['NodeManagerAddress']} ({self.id[:8]})"
        self.cpus, self.gpus = (int(listed["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        self.lost = threading.Event()
        self.dead: list[int] = []
        """Of its workers."""
        self._term, self._heard = lease_seconds, time.monotonic()
        self._host: Any = (
            ray.remote(Host)
            .options(
                # It reserves nothing, since a forget must never queue behind other work.
                num_cpus=0,
                max_concurrency=LANES * (self.cpus + self.gpus) + 4,
                scheduling_strategy=NodeAffinitySchedulingStrategy(self.id, soft=False),
                runtime_env={"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}},
                enable_task_events=False,
            )
            .remote(lease_seconds)
        )

    def connect(self) -> None:
        """It raises Ray's own error, which says why the host did not start."""
        ray.get(self._host.renew.remote(), timeout=START_SECONDS)
        self._heard = time.monotonic()
        threading.Thread(target=self._renew, daemon=True).start()

    def call(self, method: str, *arguments: object) -> Any:
        """One of `Host`'s. Ray would print any argument or result, so none may be a secret."""
        with suppress(RayError):
            if not self.lost.is_set():
                answer = getattr(self._host, method).remote(*arguments)
                while not self.lost.is_set():
                    if ray.wait([answer], timeout=0.5)[0]:
                        return ray.get(answer, timeout=self._term)
        raise WorkerLostError

    def outlast(self) -> None:
        """For a host that does not answer: when this returns, its lease has ended its workers."""
        self.close()
        time.sleep(max(self._heard + self._term - time.monotonic(), 0))

    def close(self) -> None:
        if not self.lost.is_set():
            self.lost.set()
            with suppress(RayError):
                ray.kill(self._host)

    def _renew(self) -> None:
        with suppress(RayError):
            while not self.lost.wait(self._term / RENEWALS):
                self.dead = ray.get(self._host.renew.remote(), timeout=self._term)
                self._heard = time.monotonic()
        self.close()
