"""The sums of products over a shard's records. They are whole numbers, so subtracting is exact."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from apple.models.checkpoint import Checkpoint
from apple.models.ridge.digits import Digits
from apple.models.ridge.sample import Sample
from apple.recipe import Device
from apple_kernels.gram import gram
from apple_kernels.scratch import Scratch

ROWS_AT_ONCE = 1_024


@dataclass(frozen=True)
class Sums:
    """Of D features, and of T named columns of digits. Only those that occur are named."""

    features_P: NDArray[np.int64]
    """Features times features: the lower triangle, row by row."""
    names_T: NDArray[np.int64]
    mixed_TD: NDArray[np.int64]
    digits_TT: NDArray[np.int64]
    sample: Sample

    @classmethod
    def over(cls, batches: Iterable[tuple[Sample, Digits]], width: int, device: Device) -> "Sums":
        """The features' sums stay on the device until the last batch is in them."""
        with Scratch(device) as scratch:
            total_P = scratch.empty(width * (width + 1) // 2, dtype=torch.int64).zero_()
            others = reduce(cls.plus, (cls.of(*batch, device, total_P) for batch in batches))
            return replace(others, features_P=total_P.to("cpu", copy=True).numpy())

    @classmethod
    def of(
        cls, rows: Sample, digits: Digits, device: Device, total_P: torch.Tensor | None = None
    ) -> "Sums":
        """Of at most ROWS_AT_ONCE rows. With a total, `features_P` goes there and is left empty."""
        width = rows.features_MD.shape[1]
        columns = np.concatenate([rows.features_MD, digits.values_NT], axis=1)
        sums = gram(torch.from_numpy(columns), device, total_P).numpy().astype(np.int64)
        lower, rest = np.split(sums, [width * (width + 1) // 2 if total_P is None else 0])
        below = np.zeros((len(digits.names_T), columns.shape[1]), np.int64)
        below[np.tri(*below.shape, width, np.bool_)] = rest
        mixed_TD, half_TT = np.split(below, [width], axis=1)
        digits_TT = half_TT + np.tril(half_TT, -1).T
        return cls(lower, digits.names_T, mixed_TD, digits_TT, rows.distinct().thinned(spare=1))

    @property
    def records(self) -> int:
        """The first feature is always 1."""
        return int(self.features_P[0])

    def plus(self, other: "Sums") -> "Sums":
        return self.amended([other], [])

    def amended(self, added: list["Sums"], removed: list["Sums"]) -> "Sums":
        signed = [(self, 1), *((part, 1) for part in added), *((part, -1) for part in removed)]
        names_T = np.unique(np.concatenate([part.names_T for part, _ in signed]))
        mixed_TD = np.zeros((len(names_T), self.mixed_TD.shape[1]), np.int64)
        digits_TT = np.zeros((len(names_T), len(names_T)), np.int64)
        for part, sign in signed:
            own = names_T.searchsorted(part.names_T)
            mixed_TD[own] += sign * part.mixed_TD
            digits_TT[np.ix_(own, own)] += sign * part.digits_TT
        features_P, sample = self.features_P, self.sample
        for part, sign in signed[1:]:
            features_P = (np.add if sign > 0 else np.subtract)(features_P, part.features_P)
            sample = sample.plus(part.sample, sign)
        # The name of a column that is empty now would tell the size of a number that has gone.
        kept = np.flatnonzero(digits_TT.diagonal())
        digits_TT = digits_TT[np.ix_(kept, kept)]
        return Sums(features_P, names_T[kept], mixed_TD[kept], digits_TT, sample.thinned(spare=1))

    def to_checkpoint(self) -> Checkpoint:
        # No product's sum is larger than a square's, and half the bytes are half the time.
        small = self.features_P.max(initial=0) <= np.iinfo(np.int32).max
        own = replace(self, features_P=self.features_P.astype(np.int32)) if small else self
        return Checkpoint(_tensors(own) | _tensors(self.sample))

    @classmethod
    def from_checkpoint(cls, stored: Checkpoint) -> "Sums":
        def read(kind: type[Any]) -> dict[str, Any]:
            return {f.name: stored.tensors[f.name] for f in fields(kind) if f.name != "sample"}

        return cls(**read(cls), sample=Sample(**read(Sample)))


@lru_cache(maxsize=2)
def triangle(width: int) -> NDArray[np.bool_]:
    return np.tri(width, dtype=np.bool_)


def _tensors(value: Sums | Sample) -> dict[str, NDArray[Any]]:
    names = (field.name for field in fields(value) if field.name != "sample")
    return {name: np.ascontiguousarray(getattr(value, name)) for name in names}
