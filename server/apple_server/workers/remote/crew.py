"""A crew whose trainers are on a Ray cluster. Uploads and destruction stay on this machine."""

from contextlib import suppress

from apple.errors import AppleError
from apple_server.tasks.training import find_cuda
from apple_server.workers.crew import TRAINING, Crew
from apple_server.workers.remote.cluster import Cluster
from apple_server.workers.remote.pool import RemotePool


class RemoteCrew(Crew):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(0)
        self.cluster = cluster
        self._cpus, self._gpus = (RemotePool(cluster, on, TRAINING) for on in ("cpu", "cuda"))
        self.trainers = {"cpu": self._cpus, "cuda": self._gpus}
        self._torch_has_cuda: bool | None = None

    @property
    def has_cuda(self) -> bool:
        """Nodes come and go. With none, a forget must still get as far as its destruction."""
        with suppress(AppleError):
            if self._gpus.places():
                if self._torch_has_cuda is None:
                    self._torch_has_cuda = self._gpus.call(find_cuda)
                return self._torch_has_cuda
        return False

    def cores_each(self, tasks: int) -> int:
        """A task's threads are all on one node."""
        return min(super().cores_each(tasks), *self._cpus.places().values())

    def close(self) -> None:
        super().close()
        self.cluster.close()
