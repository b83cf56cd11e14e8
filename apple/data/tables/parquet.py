"""Parquet."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from apple.data.cells import Cells, Places
from apple.data.files import File, first_bytes, opened
from apple.data.rows import BATCH_ROWS
from apple.data.tables.table import Batch, Request, Table

_SMALL_BYTES = 4 << 20
"""Beyond it a dictionary, which Arrow copies for each batch, would slow the reading."""


def recognises(file: File) -> bool:
    start = first_bytes(file)
    # A CSV file may well begin with the same four letters, but not with a control character next.
    return start.startswith(b"PAR1") and start[4:5] in (b"\x15", b"\x00", b"")


def open_table(file: File, request: Request) -> Table:
    from pyarrow.parquet import ParquetFile

    with opened(file) as stream:
        described = ParquetFile(stream)
        stored, metadata = described.schema_arrow.names, described.metadata
        file.limits.check_columns(file.name, len(stored))
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        small = _small_columns(groups, len(metadata.schema))
    # A run of one value is stored once, so each cell counts as a byte besides.
    cells = sum(group.num_rows for group in groups) * len(stored)
    file.unpacks("pages", cells + sum(group.total_byte_size for group in groups))
    names = [name for name in stored if not name.startswith("__index_level_")]
    if names != stored:
        request.note(f"{file.name}: skipped an index with no name")

    def batches() -> Iterator[Batch]:
        with opened(file) as stream:
            reader = ParquetFile(
                stream, read_dictionary=small, buffer_size=1 << 16, pre_buffer=False
            )
            first, spelt_out = 1, 0
            for batch in reader.iter_batches(BATCH_ROWS, use_threads=False):
                size = sum(map(_spelt_out, batch.columns))
                file.loads(size, "Shorten its values, save it as CSV")
                file.unpacks("values", spelt_out := spelt_out + size)
                places = Places(file.name, range(first, first + len(batch)), "row")
                first += len(batch)
                if len(batch):
                    yield Batch(places, [_cells(name, places, batch[name]) for name in names])

    return Table(file.name, names, batches)


def _small_columns(groups: Sequence[Any], count: int) -> list[int]:
    """These are read as dictionaries, since one long value may stand in any number of rows."""
    sizes: dict[int, int] = {}
    for group in groups:
        for place, chunk in enumerate(map(group.column, range(min(count, group.num_columns)))):
            if chunk.physical_type == "BYTE_ARRAY" and "." not in chunk.path_in_schema:
                sizes[place] = max(sizes.get(place, 0), chunk.total_compressed_size)
    return [place for place, size in sizes.items() if size < _SMALL_BYTES]


def _spelt_out(array: pa.Array) -> int:
    """The bytes that a dictionary of texts stands for."""
    if not pa.types.is_dictionary(array.type):
        return 0
    try:
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    except pa.ArrowNotImplementedError:
        return 0


def _cells(name: str, places: Places, array: pa.Array) -> Cells:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    try:
        return Cells.of_arrow(name, places, _plain(array))
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        # Lists, structs and bytes do no harm in a column that nobody reads.
        cells = (None if value is None else [value] for value in array.to_pylist())
        return Cells.of(name, places, cells)


def _plain(array: pa.Array) -> pa.Array:
    """The array in a type whose Python values are cells."""
    kind = array.type
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_float64(kind):
        return array
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return array.cast(pa.timestamp("us"), safe=False)
    if isinstance(kind, pa.UuidType):
        return pa.array([value and str(value) for value in array.to_pylist()], pa.string())
    if pa.types.is_decimal(kind) and kind.scale == 0:
        return array.cast(pa.string())
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        # By way of text, a float32 0.1 becomes the 0.1 that a CSV file would hold.
        return array.cast(pa.string()).cast(pa.float64())
    return array.cast(pa.string())
