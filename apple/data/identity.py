"""What makes a record the record that it is: its digest, and its id where it brings none.

The digest is a stored format. It is the first 16 bytes of the SHA-256 of the record's fields that
are not missing, in the order of their Arrow column names. A field is its name and then its value,
each after its length as a little-endian uint32. Text is UTF-8, a number is a little-endian float64,
a date is little-endian int64 microseconds since 1970, and an image is its pixels.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apple.data import rows
from apple.data.options import Purpose
from apple.data.schema import Schema

_NOT_CONTENT = {rows.SOURCE, rows.ID, rows.DIGEST, rows.FILE, rows.LINE}
_STEM = 10
"""The bytes of a digest that go into an id."""
_BYTES = pa.large_binary()
_NOTHING = pa.scalar(b"", _BYTES)


class RecordMaker:
    """Completes the batches of one file, in order, with digests and ids."""

    def __init__(self, schema: Schema, purpose: Purpose) -> None:
        self._arrow_schema = rows.arrow_schema(schema)
        self._purpose = purpose
        self._count = 0
        self._content_ids = ContentIds()

    def records(self, columns: Mapping[str, pa.Array]) -> pa.Table:
        """The batch with these Arrow columns. Those that are left out are null."""
        size = len(columns[rows.LINE])
        row_digests = _digests(columns, size)
        complete = {**columns, rows.DIGEST: pa.array(row_digests, pa.binary(16))}
        if rows.ID not in columns and self._purpose == "add":
            ids = self._content_ids.of(columns[rows.SOURCE].to_pylist(), row_digests)
            complete[rows.ID] = pa.array(ids, pa.string())
        elif self._purpose != "add":
            numbers = pa.array([str(self._count + row + 1) for row in range(size)], pa.string())
            complete[rows.ID] = pc.coalesce(columns.get(rows.ID, numbers), numbers)
        self._count += size
        arrays = [
            complete[field.name] if field.name in complete else pa.nulls(size, field.type)
            for field in self._arrow_schema
        ]
        return pa.Table.from_arrays(arrays, schema=self._arrow_schema)


class ContentIds:
    """Gives the rows of one file their ids, in order."""

    def __init__(self) -> None:
        self._sources: dict[str, bytes] = {}
        self._seen: list[NDArray[np.bytes_]] = []
        """The key of each row so far, in a few sorted runs. A dict takes eight times the room."""

    def __call__(self, source: str, digest: bytes) -> str:
        return self.of([source], [digest])[0]

    def of(self, sources: Sequence[str], digests: Sequence[bytes]) -> list[str]:
        """For the next rows."""
        for source in dict.fromkeys(sources):
            self._sources.setdefault(source, _length(len(self._sources)))
        pairs = zip(sources, digests, strict=True)
        keys = [digest[:_STEM] + self._sources[source] for source, digest in pairs]
        ids, here = [], Counter[bytes]()
        for key, before in zip(keys, self._meet(np.array(keys, f"S{_STEM + 4}")), strict=True):
            here[key] += 1
            stem, occurrence = key[:_STEM].hex(), before + here[key]
            ids.append(stem if occurrence == 1 else f"{stem}-{occurrence}")
        return ids

    def _meet(self, keys: NDArray[np.bytes_]) -> list[int]:
        """How often each has been met before."""
        order, counts = keys.argsort(), np.zeros(len(keys), np.int64)
        run = keys[order]
        for earlier in self._seen:
            counts[order] += earlier.searchsorted(run, "right") - earlier.searchsorted(run)
        while self._seen and len(self._seen[-1]) < 2 * len(run):
            run = np.concatenate([self._seen.pop(), run])
            run.sort(kind="stable")  # which merges the two
        self._seen.append(run)
        return list(counts.tolist())


def digests_without(records: pa.Table, lacking: Collection[str]) -> list[bytes]:
    """Those that they had before their schema gained these Arrow columns."""
    kept = (name for name in records.column_names if name not in lacking)
    return _digests({name: records[name].combine_chunks() for name in kept}, len(records))


def _digests(columns: Mapping[str, pa.Array], size: int) -> list[bytes]:
    fields = [_field(name, columns[name]) for name in sorted(columns.keys() - _NOT_CONTENT)]
    contents = pc.binary_join_element_wise(
        pa.repeat(_NOTHING, size), *fields, _NOTHING, null_handling="replace"
    )
    return [hashlib.sha256(content).digest()[:16] for content in contents.to_pylist()]


def _field(name: str, values: pa.Array) -> pa.Array:
    """The bytes of one field for each row, null where it is missing."""
    head = _length(len(name.encode())) + name.encode()
    if pa.types.is_string(values.type):
        parts = [pc.binary_length(values).view(pa.binary(4)), values]
    else:
        head += _length(values.type.byte_width)
        parts = [values.view(pa.binary(values.type.byte_width))]
    return pc.binary_join_element_wise(
        pa.scalar(head, _BYTES), *(part.cast(_BYTES) for part in parts), _NOTHING
    )


def _length(size: int) -> bytes:
    return size.to_bytes(4, "little")
