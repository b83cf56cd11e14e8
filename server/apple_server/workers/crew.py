"""The registry's pools, and which device they can train on."""

import ctypes
from functools import cached_property

from apple.api.base import Device as DeviceChoice
from apple.recipe import Device
from apple_server.errors import InvalidError
from apple_server.tasks.training import find_cuda
from apple_server.workers.pool import Pool

TRAINING = ("apple_server.tasks.training", "apple.models.dense.model", "apple.models.ridge.model")
DATA = ("apple_server.tasks.intake", "apple_server.tasks.cutting")


class Crew:
    """Holds no state of any registry: a task brings all that it needs."""

    def __init__(self, cpu_workers: int) -> None:
        self.trainers: dict[Device, Pool] = {
            "cpu": Pool(cpu_workers, TRAINING),
            "cuda": Pool(1, TRAINING),
        }
        # Apart from the trainers, so that no training holds up a destruction or an upload.
        self.cutters = Pool(2, DATA)
        self.readers = Pool(2, DATA)

    @cached_property
    def has_cuda(self) -> bool:
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            return False
        return self.trainers["cuda"].call(find_cuda)

    def device(self, choice: DeviceChoice) -> Device:
        if choice == "cuda" and not self.has_cuda:
            raise InvalidError("The registry has no CUDA GPU that torch can use. Train on the CPU.")
        return "cuda" if choice != "cpu" and self.has_cuda else "cpu"

    def nearest(self, device: str) -> Device:
        """A forget is completed on whatever there is."""
        return self.device("cpu" if device == "cpu" else "auto")

    def cores_each(self, tasks: int) -> int:
        """For so many trainings at once. Only a task that no thread can change uses several."""
        return max(self.trainers["cpu"].size // max(tasks, 1), 1)

    def warm(self) -> None:
        for pool in (self.readers, self.cutters, self.trainers[self.device("auto")]):
            pool.warm()

    def close(self) -> None:
        for pool in (self.readers, self.cutters, *self.trainers.values()):
            pool.close()
