"""The Arrow form of records: the one shape that readers write and models read."""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple.data.schema import Column, Schema

SOURCE = "source"  # string
ID = "id"  # string: the id column's text, else made from the digest and the occurrence
SUBJECT = "subject"  # string; null where the schema has no subject column
DIGEST = "digest"  # binary(16): of the subject, the target and the features that are not missing
TARGET = "target"  # string (a class's name) or float64; null for documents
TEXT = "text"  # string: NFC, lines end in \n, no space at either end; may be empty
IMAGE = "image"  # binary(height * width * channels): uint8 pixels, channels last

# Where a row was read, for messages. These are dropped before a record is stored.
FILE = "file"  # string
LINE = "line"  # int64

BATCH_ROWS = 8192
FEATURE_TYPES = {"number": pa.float64(), "category": pa.string(), "date": pa.timestamp("us")}


def feature(column: Column) -> str:
    """The Arrow column of a feature: float64, string or timestamp[us], null where missing."""
    return f"x.{column.key}"


def pixels(rows: pa.Table, schema: Schema) -> NDArray[np.uint8]:
    """As [rows, height, width, channels]."""
    assert schema.image_shape
    images = rows[IMAGE].combine_chunks()
    size = images.type.byte_width
    flat = np.frombuffer(images.buffers()[1], np.uint8, len(rows) * size, images.offset * size)
    return flat.reshape(-1, *schema.image_shape)


def arrow_schema(schema: Schema) -> pa.Schema:
    """The columns of every batch that is read for this schema."""
    fields = {
        SOURCE: pa.string(),
        ID: pa.string(),
        SUBJECT: pa.string(),
        DIGEST: pa.binary(16),
        TARGET: pa.float64() if schema.task == "regress" else pa.string(),
    }
    fields |= {feature(column): FEATURE_TYPES[column.type] for column in schema.columns}
    if schema.image_shape:
        fields[IMAGE] = pa.binary(math.prod(schema.image_shape))
    if schema.kind == "text":
        fields[TEXT] = pa.string()
    return pa.schema(fields | {FILE: pa.string(), LINE: pa.int64()})
