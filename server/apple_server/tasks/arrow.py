"""Tables of records in blobs, as Arrow streams under zstd."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apple.backbones.features import cached_columns
from apple.data.rows import FILE, LINE, TARGET, arrow_schema
from apple.data.schema import Schema
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.storage.members import Members, within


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
    tables, held = zip(*(part.read(blobs, wanted) for part in parts), strict=True)
    if not np.array_equal(np.concatenate(held), wanted):
        raise LookupError("the parts do not hold the wanted records")
    return pa.concat_tables(tables, promote_options="default").combine_chunks()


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


def conform(table: pa.Table, schema: Schema) -> pa.Table:
    """As one version of the schema sees it: later columns dropped, and lacking ones missing."""
    held = set(table.column_names)
    return pa.table(
        {
            field.name: table[field.name]
            if field.name in held
            else pa.nulls(len(table), field.type)
            for field in arrow_schema(schema)
            if field.name not in (FILE, LINE)
        }
        | {name: table[name] for name in cached_columns(table)}
    )


def known_to(schema: Schema, table: pa.Table) -> NDArray[np.bool_]:
    """For each row, whether this version of the schema has its class."""
    if schema.task != "classify":
        return np.ones(len(table), np.bool_)
    return np.asarray(pc.is_in(table[TARGET], pa.array(schema.classes, pa.string())))
