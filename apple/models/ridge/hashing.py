"""Tables and text as signed hashes. A stored model depends on every detail here."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apple.data import rows as fields
from apple.data.schema import Schema
from apple.models.features import hashes, mix
from apple.recipe import Device, Recipe

MOST_PAIRS = 1_200
"""A wide table pairs each column with its neighbours in order of name, and not with all."""
PAIR_BITS = 1
"""Of a number in a pair. Finer ones would seldom meet twice."""
LONGEST_GRAM = 5
_SPACE = ord(" ")


@dataclass(frozen=True)
class Cells:
    """Two thirds of the buckets take the cells, and the rest the pairs of cells."""

    recipe: Recipe
    schema: Schema

    @property
    def width(self) -> int:
        return self.recipe.buckets

    @property
    def unit(self) -> int:
        """A cell's value beside a pair's 1, so that the many pairs do not drown the cells."""
        return min(math.isqrt(2 * len(self.schema.columns)), 10)

    def __call__(self, rows: pa.Table, device: Device) -> NDArray[np.int8]:
        columns = sorted(self.schema.columns, key=lambda column: column.key)
        cells, coarse = [], []
        for column in columns:
            values = rows[fields.feature(column)]
            cells += (own := list(hashes(values, column, self.recipe.number_bits)))
            is_number = column.type == "number"
            coarse.append(next(hashes(values, column, (PAIR_BITS,))) if is_number else own[0])
        count, coarse_CN = len(coarse), np.array(coarse, np.uint64)
        reach = MOST_PAIRS // count if math.comb(count, 2) > MOST_PAIRS else count - 1
        pairs = [
            mix(coarse_CN[:-gap] * np.uint64(3) + coarse_CN[gap:]) for gap in range(1, reach + 1)
        ]
        third = self.width // 3
        parts = (
            _counted(cells, len(rows), self.width - third) * self.unit,
            _counted(pairs, len(rows), third),
        )
        return np.concatenate(parts, axis=1).clip(-127, 127).astype(np.int8)


@dataclass(frozen=True)
class Grams:
    """Runs of 1 to 5 bytes of the lower-cased text, by the root of their count."""

    width: int
    unit: int = 256
    """The length of every row."""

    def __call__(self, rows: pa.Table, device: Device) -> NDArray[np.int8]:
        texts = pc.utf8_lower(rows[fields.TEXT].fill_null("")).cast(pa.binary()).to_pylist()
        counts_ND = np.zeros((len(texts), self.width))
        for counts_D, text in zip(counts_ND, texts, strict=True):
            bytes_L = np.frombuffer(b" " + text + b" ", np.uint8).clip(_SPACE).astype(np.uint64)
            gram_L = np.zeros(len(bytes_L), np.uint64)
            for length in range(min(LONGEST_GRAM, len(bytes_L))):
                gram_L = gram_L[: len(bytes_L) - length] << np.uint64(8) | bytes_L[length:]
                counts_D += np.bincount(*_signed(mix(gram_L), self.width), self.width)
        total_N1 = np.maximum(np.abs(counts_ND).sum(1, keepdims=True), 1)
        sizes_ND = np.rint(np.sqrt(np.abs(counts_ND) * self.unit**2 / total_N1)).clip(0, 127)
        return np.asarray(np.sign(counts_ND) * sizes_ND, np.int8)


def _counted(tokens: list[NDArray[np.uint64]], rows: int, width: int) -> NDArray[np.float64]:
    """Each item is a token, or several, with a hash for every row."""
    if not tokens:
        return np.zeros((rows, width))
    bucket_TN, sign_TN = _signed(np.vstack(tokens), width)
    bucket_TN += np.arange(rows) * width
    counts = np.bincount(bucket_TN.ravel(), sign_TN.ravel(), rows * width)
    return np.asarray(counts, np.float64).reshape(rows, width)


def _signed(
    hashed: NDArray[np.uint64], width: int
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    bucket = (hashed >> np.uint64(32)) * np.uint64(width) >> np.uint64(32)
    return bucket.view(np.int64), (hashed & np.uint64(1)) * 2.0 - 1
