"""Documents as a language model reads them: UTF-8 bytes, so that no vocabulary is fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self, runtime_checkable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apple.data.rows import TEXT
from apple.models.checkpoint import Checkpoint

SYMBOLS = 256
BOUNDARY = 0xFF
"""No UTF-8 holds this byte. It is read before a document, and predicted after it."""


@dataclass(frozen=True)
class Documents:
    bytes_P: NDArray[np.uint8]
    """Each document after a boundary, end to end. What follows the last byte is the first."""
    starts_N: NDArray[np.int64]
    """Where each document's boundary is."""

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        texts = rows[TEXT].fill_null("").cast(pa.large_binary()).to_pylist()
        joined = bytearray([BOUNDARY]).join([b"", *texts])
        bytes_P = np.frombuffer(joined, np.uint8)
        return cls(bytes_P, np.flatnonzero(bytes_P == BOUNDARY))

    def size_of_first(self, count: int) -> int:
        return int(self.starts_N[count]) if count < len(self.starts_N) else len(self.bytes_P)


@runtime_checkable
class Generative(Protocol):
    """An architecture for documents.

    Its `predict` gives [P, 1]: for each of `Documents.bytes_P`, the probability of what follows.
    """

    def reader(self, checkpoint: Checkpoint) -> Callable[[bytearray], NDArray[np.float64]]:
        """From a boundary and the bytes of a document so far, to the probability of each symbol."""


def surprise(
    rows: pa.Table, given_P1: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Each document's bits, and its characters. Its end counts as one."""
    bits_P = -np.log2(np.maximum(given_P1.ravel(), np.finfo(np.float64).eps))
    characters_N = np.asarray(pc.utf8_length(rows[TEXT]), np.int64) + 1
    return np.add.reduceat(bits_P, Documents.of(rows).starts_N), characters_N
