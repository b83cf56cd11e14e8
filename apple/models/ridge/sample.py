"""A sample of the records, for what sums cannot tell: how good each penalty is, and how sure.

It holds the distinct rows whose digest starts with `level` zero bits, at the highest level that
leaves enough. That follows from the records alone, in whatever order they came and went.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

ENOUGH = 768


@dataclass(frozen=True)
class Sample:
    level: int
    keys_M: NDArray[np.uint64]
    copies_M: NDArray[np.int64]
    features_MD: NDArray[np.int8]
    numbers_MK: NDArray[np.float64]
    targets_M: NDArray[Any]

    @property
    def is_whole(self) -> bool:
        """If not, so much has gone that it should hold rows which it has never kept."""
        return self.level == 0 or len(self.keys_M) >= ENOUGH

    def plus(self, other: "Sample", sign: int) -> "Sample":
        both = (self, replace(other, copies_M=sign * other.copies_M))
        level = max(self.level, other.level)
        parts = (part._at(level)._rows() for part in both)
        return Sample(level, *map(np.concatenate, zip(*parts, strict=True))).distinct()

    def distinct(self) -> "Sample":
        """In the order of their keys."""
        _, first_M, place = np.unique(self.keys_M, return_index=True, return_inverse=True)
        copies_M = np.bincount(place, self.copies_M, len(first_M)).astype(np.int64)
        kept = Sample(self.level, *(part[first_M[copies_M != 0]] for part in self._rows()))
        return replace(kept, copies_M=copies_M[copies_M != 0])

    def thinned(self) -> "Sample":
        level = self.level
        while self._reaches(level + 1).sum() >= ENOUGH:
            level += 1
        return self._at(level)

    def _at(self, level: int) -> "Sample":
        kept_M = self._reaches(level)
        return Sample(level, *(part[kept_M] for part in self._rows()))

    def _reaches(self, level: int) -> NDArray[np.bool_]:
        return self.keys_M <= np.iinfo(np.uint64).max >> level

    def _rows(self) -> tuple[NDArray[Any], ...]:
        return self.keys_M, self.copies_M, self.features_MD, self.numbers_MK, self.targets_M
