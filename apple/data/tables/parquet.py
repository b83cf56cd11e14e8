"""Parquet."""

from collections.abc import Iterator

import pyarrow as pa

from apple.data.cells import Cells, Places
from apple.data.files import File, first_bytes, opened
from apple.data.rows import BATCH_ROWS
from apple.data.tables.table import Batch, Request, Table


def recognises(file: File) -> bool:
    start = first_bytes(file)
    # A CSV file may well begin with the same four letters, but not with a control character next.
    return start.startswith(b"PAR1") and start[4:5] in (b"\x15", b"\x00", b"")


def open_table(file: File, request: Request) -> Table:
    from pyarrow.parquet import ParquetFile

    with opened(file) as stream:
        stored = ParquetFile(stream).schema_arrow.names
    names = [name for name in stored if not name.startswith("__index_level_")]
    if names != stored:
        request.note(f"{file.name}: skipped an index with no name")

    def batches() -> Iterator[Batch]:
        with opened(file) as stream:
            reader = ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
            first = 1
            for batch in reader.iter_batches(BATCH_ROWS, use_threads=False):
                places = Places(file.name, range(first, first + len(batch)), "row")
                first += len(batch)
                if len(batch):
                    yield Batch(places, [_cells(name, places, batch[name]) for name in names])

    return Table(file.name, names, batches)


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
