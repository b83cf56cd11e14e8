"""Tables of records in blobs, as Arrow streams under zstd."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from apple.models.conforming import conform, known_to
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.storage.members import Members, within

__all__ = [
    "Rows",
    "concatenated",
    "conform",
    "gather",
    "gather_in_runs",
    "known_to",
    "read_table",
    "seal_table",
]


@dataclass(frozen=True)
class Rows:
    """A block or a slice: a blob, and the number of the record in each of its rows."""

    blob: Sealed
    members: Members

    def read(self, blobs: Blobs, wanted: Members) -> tuple[pa.Table, Members]:
        """The wanted records that it holds."""
        held = within(self.members, wanted)
        table = read_table(blobs, self.blob)
        return (table if held.all() else table.filter(held)), self.members[held]


def gather(blobs: Blobs, parts: Sequence[Rows], wanted: Members) -> pa.Table:
    """The parts must hold each of the wanted records once, in ascending order."""
    ((table, _),) = gather_in_runs(blobs, parts, wanted, len(parts))
    return table


def gather_in_runs(
    blobs: Blobs, parts: Sequence[Rows], wanted: Members, length: int
) -> list[tuple[pa.Table, Members]]:
    """A table for each run of so many parts. While it is made, a run is in memory twice."""

    def joined(run: Sequence[Rows]) -> tuple[pa.Table, Members]:
        tables, held = zip(*(part.read(blobs, wanted) for part in run), strict=True)
        return concatenated(tables).combine_chunks(), np.concatenate(held)

    runs = [joined(parts[start : start + length]) for start in range(0, len(parts), length)]
    if not np.array_equal(np.concatenate([held for _, held in runs]), wanted):
        raise LookupError("the parts do not hold the wanted records")
    return runs


def concatenated(tables: Iterable[pa.Table]) -> pa.Table:
    """They may differ in their columns."""
    return pa.concat_tables(tables, promote_options="default")


def seal_table(blobs: Blobs, table: pa.Table, writer: str) -> Sealed:
    sink = pa.BufferOutputStream()
    # As a whole: Arrow's own compression, buffer by buffer, is slow on many short columns.
    with (
        pa.CompressedOutputStream(sink, "zstd") as packed,
        pa.ipc.new_stream(packed, table.schema) as stream,
    ):
        stream.write_table(table.combine_chunks())
    return blobs.seal(sink.getvalue().to_pybytes(), writer)


def read_table(blobs: Blobs, blob: Sealed) -> pa.Table:
    return pa.ipc.open_stream(pa.input_stream(memoryview(blobs.open(blob)), "zstd")).read_all()
