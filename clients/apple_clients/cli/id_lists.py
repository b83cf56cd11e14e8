"""The table that `forget --from-file` takes, read as any other table is."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import get_args

import pyarrow as pa

from apple.api.erasures import SelectorKind
from apple.data.cells import Cells, as_id
from apple.data.files import File
from apple.data.options import Note, ReadOptions
from apple.data.schema import column_key
from apple.data.tables.formats import open_table
from apple.data.tables.table import Request
from apple.data.wording import listed
from apple.errors import DataError
from apple_clients.files import unreadable

_KINDS: tuple[SelectorKind, ...] = get_args(SelectorKind)
_HEADINGS = {kind + ending: kind for kind in _KINDS for ending in ("", "s")}


def read_ids(path: Path, options: ReadOptions, note: Note) -> list[tuple[SelectorKind, str]]:
    """Each row's id with its kind. Other columns, such as the date of a request, are skipped."""
    table = open_table(_file(path), Request(options, tuple(_HEADINGS), note))
    if _HEADINGS.keys().isdisjoint(map(column_key, table.names)):
        raise DataError(
            f"{table.file}: the header says {listed(table.names)}, but not subject, source or "
            "record. Put one of those words above the ids."
        )
    ids = [found for batch in table.columns() for found in _ids_in(batch)]
    if not ids:
        raise DataError(f"{table.file}: there is no id below the header.")
    return ids


def _file(path: Path) -> File:
    # Held in memory, because the readers go over it several times and it may be a pipe.
    try:
        content = path.expanduser().read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
    return File(path.name, lambda: io.BytesIO(content))


def _ids_in(batch: Mapping[str, Cells]) -> Iterator[tuple[SelectorKind, str]]:
    columns = {heading: cells for heading, cells in batch.items() if heading in _HEADINGS}
    places = next(iter(columns.values())).places
    texts = [
        cells.spread(cells.parsed(as_id), pa.string()).to_pylist() for cells in columns.values()
    ]
    for row, cells in enumerate(zip(*texts, strict=True)):
        named = [(_HEADINGS[key], id) for key, id in zip(columns, cells, strict=True) if id]
        # A source beside a subject may only say where to find them: it must not be erased whole.
        if len(named) > 1:
            raise DataError(
                f"{places[row]}: the row names a {named[0][0]} and a {named[1][0]}, so it is not "
                "clear which is to go. Give each a row of its own, or rename the column that only "
                "describes the other. A record within a source is written SOURCE/ID."
            )
        yield from named
