"""From rows to numbers, with no knowledge of any other row.

A stored model depends on every detail here: a change needs a new setting in the recipe.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apple.backbones import features as backbone
from apple.data import rows as fields
from apple.data.rows import BATCH_ROWS, pixels
from apple.data.schema import Column, Schema
from apple.recipe import Recipe


@dataclass(frozen=True)
class Examples:
    inputs_ND: NDArray[Any]
    """Pixels as uint8, or a table as float32: K places left for the numbers, K flags for those
    that are missing, then the buckets."""
    numbers_NK: NDArray[np.float64]
    """Not yet scaled, since scaling belongs to a stage. NaN where missing."""


def input_width(recipe: Recipe, schema: Schema) -> int:
    if recipe.backbone:
        return backbone.width(recipe, schema)
    if schema.image_shape:
        height, width, channels = schema.image_shape
        return height * width * channels
    return 2 * sum(column.type != "category" for column in schema.columns) + recipe.buckets


def encode(rows: pa.Table, recipe: Recipe, schema: Schema) -> Examples:
    width, numbers_NK = input_width(recipe, schema), numbers(rows, schema)
    if schema.image_shape:
        return Examples(pixels(rows, schema).reshape(-1, width).copy(), numbers_NK)

    inputs_ND, count = np.zeros((len(rows), width), np.float32), numbers_NK.shape[1]
    inputs_ND[:, count : 2 * count] = np.isnan(numbers_NK)
    # In batches, since the tokens of a row take nearly as much room as its inputs.
    for start in range(0, len(rows) if recipe.buckets else 0, BATCH_ROWS):
        batch = slice(start, start + BATCH_ROWS)
        _fill_buckets(inputs_ND[batch], rows[batch], recipe, schema)
    return Examples(inputs_ND, numbers_NK)


def _fill_buckets(
    inputs_ND: NDArray[np.float32], rows: pa.Table, recipe: Recipe, schema: Schema
) -> None:
    tokens = [
        token
        for column in sorted(schema.columns, key=lambda column: column.key)
        for token in _tokens(rows[fields.feature(column)], column, recipe)
    ]
    if tokens:
        buckets_NT, signs_NT = (np.stack(parts).T for parts in zip(*tokens, strict=True))
        first_bucket_N1 = np.arange(1, len(rows) + 1)[:, None] * inputs_ND.shape[1] - recipe.buckets
        # Row by row, which keeps to the cache. The sums are small whole numbers, and so exact.
        np.add.at(inputs_ND.ravel(), (buckets_NT + first_bucket_N1).ravel(), signs_NT.ravel())


def numbers(rows: pa.Table, schema: Schema) -> NDArray[np.float64]:
    """The number and date columns in order of name, NaN where missing."""
    numeric = [column for column in schema.columns if column.type != "category"]
    numbers_NK = np.empty((len(rows), len(numeric)))
    for place, column in enumerate(sorted(numeric, key=lambda column: column.key)):
        numbers_NK[:, place] = _floats(rows[fields.feature(column)])
    return numbers_NK


def targets(rows: pa.Table, schema: Schema) -> NDArray[Any]:
    """Places in the schema's classes, or the values to regress on. NaN for documents."""
    if schema.task != "classify":
        return _floats(rows[fields.TARGET])
    return np.asarray(pc.index_in(rows[fields.TARGET], pa.array(schema.classes))).astype(np.int64)


def _tokens(
    values: pa.ChunkedArray, column: Column, recipe: Recipe
) -> Iterator[tuple[NDArray[np.int32], NDArray[np.float32]]]:
    """For each of the column's hashes: each row's bucket, and its sign or 0."""
    present_N = np.asarray(values.is_valid())
    for hash_N in hashes(values, column, recipe.number_bits):
        bucket_N = (hash_N >> np.uint64(1)) % np.uint64(recipe.buckets)
        sign_N = (hash_N & np.uint64(1)).astype(np.float32) * 2 - 1
        yield bucket_N.astype(np.int32), sign_N * present_N


def hashes(
    values: pa.ChunkedArray, column: Column, number_bits: tuple[int, ...]
) -> Iterator[NDArray[np.uint64]]:
    """Each row's hash, for each way of reading the column as a category."""
    if column.type == "category":
        # A vocabulary would put the categories' text into the model; a hash does not.
        distinct = values.fill_null("").combine_chunks().dictionary_encode()
        known = [_hash(column.key, text) for text in distinct.dictionary.to_pylist()]
        yield np.array(known, np.uint64).take(np.asarray(distinct.indices))
    elif column.type == "date":
        for part in ("month", "day_of_week", "hour"):
            part_N = np.asarray(pc.call_function(part, [values]).fill_null(0)).astype(np.uint64)
            yield mix(part_N ^ _hash(column.key, part))
    else:
        bits_N = (_floats(values) + 0.0).view(np.uint64)
        for kept in number_bits:
            yield mix(bits_N >> np.uint64(52 - kept) ^ _hash(column.key, str(kept)))


def _floats(values: pa.ChunkedArray) -> NDArray[np.float64]:
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.int64())
    return np.asarray(values.cast(pa.float64(), safe=False).fill_null(np.nan))


def _hash(column: str, text: str) -> np.uint64:
    digest = hashlib.blake2b(f"{column}\0{text}".encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


def mix(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The finalizer of SplitMix64."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
