"""A pool whose workers are spread over a cluster's cores, or over its GPUs."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from apple.errors import AppleError
from apple.recipe import Device
from apple_server.workers.pool import Pool
from apple_server.workers.remote.cluster import Cluster
from apple_server.workers.remote.node import Node
from apple_server.workers.remote.worker import RemoteWorker
from apple_server.workers.worker import Worker, WorkerLostError

Place = tuple[Node, int | None]
"""A node's cores, or one of its GPUs."""


class RemotePool(Pool):
    keeps = False
    """A node that is cut off could not be told to give rows up."""

    def __init__(self, cluster: Cluster, device: Device, preload: tuple[str, ...]) -> None:
        super().__init__(0, preload)
        self._cluster, self._device = cluster, device

    @property
    def size(self) -> int:
        if not (size := sum(self.places().values())):
            kind = "GPU" if self._device == "cuda" else "CPU"
            raise AppleError(f"No node of Ray that can be used has a {kind}. Start one that has.")
        return size

    def places(self) -> dict[Place, int]:
        """With how many tasks each runs at once."""
        nodes = self._cluster.nodes()
        if self._device == "cuda":
            return {(node, gpu): 1 for node in nodes for gpu in range(node.gpus)}
        return {(node, None): node.cpus for node in nodes if node.cpus}

    def warm(self) -> None:
        with self._lock, suppress(WorkerLostError):
            for place in (Counter(self.places()) - Counter(_places(self._all))).elements():
                self._idle.append(self._start(place))

    def _free_worker(self) -> Worker:
        """At the place that is least busy, and of those, where one is warm."""
        room, busy = self.places(), Counter(_places(self._lanes))
        if not room:
            raise WorkerLostError
        idle = dict(zip(_places(self._idle), self._idle, strict=True))
        place = min(room, key=lambda place: (busy[place] / room[place], place not in idle))
        if place not in idle:
            return self._start(place)
        self._idle.remove(idle[place])
        return idle[place]

    def _start(self, place: Place) -> Worker:
        self._all.add(worker := RemoteWorker(*place, self._preload))
        return worker


def _places(workers: Iterable[Worker]) -> list[Place]:
    return [(one.node, one.gpu) for one in workers if isinstance(one, RemoteWorker)]
