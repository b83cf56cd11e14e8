"""The Arrow form of records: the one shape that readers write and models read."""

from apple.data.schema import Column

SOURCE = "source"  # string
ID = "id"  # string: the id column's text, else made from the digest and the occurrence
SUBJECT = "subject"  # string; null where the schema has no subject column
DIGEST = "digest"  # binary(16): of the subject, the target and the features that are not missing
TARGET = "target"  # string (a class's name) or float64
IMAGE = "image"  # binary(height * width * channels): uint8 pixels, channels last

# Where a row was read, for messages. These are dropped before a record is stored.
FILE = "file"  # string
LINE = "line"  # int64


def feature(column: Column) -> str:
    """The Arrow column of a feature: float64, string or timestamp[us], null where missing."""
    return f"x.{column.key}"
