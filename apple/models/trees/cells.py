"""A table as trees read it: one float64 for each cell, with no knowledge of any other row.

A stored model depends on every detail here: a change needs a new setting in the recipe.
"""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apple.data import rows as fields
from apple.data.schema import Column, Schema

LARGEST = 1e299
"""LightGBM stands 1e300 in for infinity, so numbers stay below that."""
_DATE_PARTS = ("month", "day_of_week", "hour")


def categorical(schema: Schema) -> list[bool]:
    """For each place in a row of cells, whether it holds the hash of a category."""
    return [
        column.type == "category"
        for column in _in_order(schema)
        for _ in range(1 + len(_DATE_PARTS) * (column.type == "date"))
    ]


def cells(rows: pa.Table, schema: Schema) -> NDArray[np.float64]:
    """NaN is a missing number. A missing category is a category."""
    parts = [
        part_N
        for column in _in_order(schema)
        for part_N in _parts(rows[fields.feature(column)], column)
    ]
    return np.stack(parts, axis=1)


def _in_order(schema: Schema) -> list[Column]:
    return sorted(schema.columns, key=lambda column: column.key)


def _parts(values: pa.ChunkedArray, column: Column) -> list[NDArray[np.float64]]:
    if column.type == "category":
        distinct = values.fill_null("").combine_chunks().dictionary_encode()
        hashes = [_hash(column.key, text) for text in distinct.dictionary.to_pylist()]
        return [np.array(hashes, np.float64).take(np.asarray(distinct.indices))]
    parts = [values]
    if column.type == "date":
        of_calendar = [pc.call_function(part, [values]) for part in _DATE_PARTS]
        parts = [values.cast(pa.int64()), *of_calendar]
    floats = (part.cast(pa.float64(), safe=False).fill_null(np.nan) for part in parts)
    return [np.clip(np.asarray(part), -LARGEST, LARGEST) for part in floats]


def _hash(column: str, text: str) -> int:
    """48 bits, which a float64 holds exactly."""
    return int.from_bytes(hashlib.blake2b(f"{column}\0{text}".encode(), digest_size=6).digest())
