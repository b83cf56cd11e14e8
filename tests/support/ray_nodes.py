"""A Ray cluster on loopback, which asks no other host anything."""

import os
import sys
from contextlib import contextmanager, suppress
from functools import partial, partialmethod
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from tests.support.cluster import descendants
from tests.support.registry import eventually
from tests.support.services import free_ports

QUIET = {
    # Or Ray looks for the route to a public DNS server, to learn its own address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_health_check_failure_threshold": "30",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_memory_monitor_refresh_ms": "0",
}
AGENTS = "metrics_agent", "metrics_export", "runtime_env_agent"
"""Given their ports, a node does not wait for them, which times out on a busy machine."""


class Nodes:
    def __init__(self, folder):
        from ray.cluster_utils import Cluster

        self.folder, self.ray = folder, Cluster()

    def add(self, cpus=1, gpus=0, **variables):
        """Its GPUs are logical. With no TPU, Ray asks no metadata service which kind that is."""
        return self.ray.add_node(
            **{f"{agent}_port": port for agent, port in zip(AGENTS, free_ports(3), strict=True)},
            node_ip_address="127.0.0.1",
            num_cpus=cpus,
            num_gpus=gpus,
            resources={"TPU": 0},
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
            object_store_memory=80 << 20,
            env_vars={"PYTHONPATH": str(Path(__file__).parents[2])} | variables,
        )

    def raylets(self):
        return [node.all_processes["raylet"][0].process.pid for node in self.ray.list_all_nodes()]

    def workers(self):
        """APPLE's, on all nodes."""
        found = (pid for raylet in self.raylets() for pid in descendants(raylet))
        return {pid for pid in found if b"apple_server.workers\0" in command_of(pid)}

    def holding(self, planted):
        """Which of the object stores, spill files and logs hold it."""
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        for raylet in self.raylets():
            opened = Path(f"/proc/{raylet}/fd").iterdir()
            files += [one for one in opened if "/plasma" in os.path.realpath(one)]
        kinds = {"plasma": "store", "spilled": "spill", "": "log"}
        return {
            next(kind for part, kind in kinds.items() if part in os.path.realpath(path))
            for path in files
            if any(form in path.read_bytes() for form in planted)
        }


def command_of(pid):
    """Empty for a process that has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


def _unhurried(node, start_raylet, *arguments):
    """A raylet gives up after 15 seconds without this port, which nothing here uses."""
    from ray._raylet import DASHBOARD_AGENT_LISTEN_PORT_NAME, persist_port

    persist_port(node.get_session_dir_path(), node.node_id, DASHBOARD_AGENT_LISTEN_PORT_NAME, -1)
    start_raylet(node, *arguments)


def _patiently(get_node, *arguments):
    """Ray gives a node 30 seconds to start, whatever else the machine is doing."""

    def started():
        with suppress(RuntimeError):
            return get_node(*arguments)

    return eventually(started, 120)


@contextmanager
def ray_nodes():
    assert "ray" not in sys.modules, "Ray reads QUIET when it is imported"
    # A short path, since it holds sockets.
    with TemporaryDirectory() as folder, mock.patch.dict(os.environ, QUIET, RAY_TMPDIR=folder):
        import ray
        from ray._private import services
        from ray._private.node import Node

        # With the dashboard and usage statistics both off, this server would still start, and ask
        # the metadata addresses of three clouds where it runs.
        with (
            mock.patch.object(Node, "start_api_server"),
            mock.patch.object(Node, "start_raylet", partialmethod(_unhurried, Node.start_raylet)),
            mock.patch.object(services, "get_node", partial(_patiently, services.get_node)),
        ):
            nodes = Nodes(Path(folder))
            try:
                yield nodes
            finally:
                ray.shutdown()
                nodes.ray.shutdown()
