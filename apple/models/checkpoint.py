"""A stage's output: named tensors, stored as safetensors."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

RECORDS = "records"


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, NDArray[Any]]
    """All that a shard needs to predict, and under `records` how many it has seen."""

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Checkpoint":
        return cls(safetensors.numpy.load(stored))

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(self.tensors)

    @property
    def records(self) -> int:
        return int(self.tensors[RECORDS].item())

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(tensor.nbytes for tensor in self.tensors.values())

    def digest(self) -> str:
        """Of the tensors themselves, so that it does not depend on how a file lays them out."""
        digest = hashlib.sha256()
        for name, tensor in sorted(self.tensors.items()):
            digest.update(repr((name, tensor.dtype.name, tensor.shape)).encode())
            digest.update(np.ascontiguousarray(tensor).data)
        return digest.hexdigest()
