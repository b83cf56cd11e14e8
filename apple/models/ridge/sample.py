"""A sample of the records, for what sums cannot tell: how good each penalty is, and how sure.

Of each class it takes the distinct rows whose digest starts with as many zero bits as leaves
enough. That follows from the records alone, in whatever order they came and went.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

ENOUGH, ENOUGH_OF_A_CLASS = 768, 16


@dataclass(frozen=True)
class Sample:
    levels_C: NDArray[np.int64]
    """For each class, how many zero bits. A regression has one class."""
    keys_M: NDArray[np.uint64]
    copies_M: NDArray[np.int64]
    features_MD: NDArray[np.int8]
    numbers_MK: NDArray[np.float64]
    targets_M: NDArray[Any]

    @property
    def is_whole(self) -> bool:
        """If not, so much has gone that it should hold rows which it has never kept."""
        return bool(((self.levels_C == 0) | self._suffices(self.levels_C)).all())

    @property
    def shares_M(self) -> NDArray[np.float64]:
        """How much of all the distinct rows each stands for."""
        rows_M = np.ldexp(1.0, self.levels_C[self._classes_M])
        return np.asarray(rows_M / rows_M.sum())

    def plus(self, other: "Sample", sign: int) -> "Sample":
        both = (self, replace(other, copies_M=sign * other.copies_M))
        levels_C = np.maximum(self.levels_C, other.levels_C)
        parts = (part._at(levels_C)._rows() for part in both)
        return Sample(levels_C, *map(np.concatenate, zip(*parts, strict=True))).distinct()

    def distinct(self) -> "Sample":
        """In the order of their keys."""
        _, first_M, place = np.unique(self.keys_M, return_index=True, return_inverse=True)
        copies_M = np.bincount(place, self.copies_M, len(first_M)).astype(np.int64)
        kept = Sample(self.levels_C, *(part[first_M[copies_M != 0]] for part in self._rows()))
        return replace(kept, copies_M=copies_M[copies_M != 0])

    def thinned(self, spare: int = 0) -> "Sample":
        """With a level to spare it stays whole until half of the records have gone."""
        levels_C = self.levels_C
        while (rising_C := self._suffices(levels_C + spare + 1)).any():
            levels_C = levels_C + rising_C
        return self._at(levels_C)

    @property
    def _classes_M(self) -> NDArray[Any]:
        return self.targets_M if len(self.levels_C) > 1 else np.zeros(len(self.keys_M), np.int64)

    def _suffices(self, levels_C: NDArray[np.int64]) -> NDArray[np.bool_]:
        counts_C = np.bincount(self._classes_M[self._reaches(levels_C)], minlength=len(levels_C))
        return counts_C >= max(ENOUGH // len(levels_C), ENOUGH_OF_A_CLASS)

    def _at(self, levels_C: NDArray[np.int64]) -> "Sample":
        kept_M = self._reaches(levels_C)
        return Sample(levels_C, *(part[kept_M] for part in self._rows()))

    def _reaches(self, levels_C: NDArray[np.int64]) -> NDArray[np.bool_]:
        highest_C = np.uint64(2**64 - 1) >> levels_C.astype(np.uint64)
        return np.asarray(self.keys_M <= highest_C[self._classes_M])

    def _rows(self) -> tuple[NDArray[Any], ...]:
        return self.keys_M, self.copies_M, self.features_MD, self.numbers_MK, self.targets_M
