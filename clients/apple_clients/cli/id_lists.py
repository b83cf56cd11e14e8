"""The table that `forget --from-file` takes, read as any other table is."""

import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from apple.api.erasures import Terms
from apple.data.cells import Cells, as_id
from apple.data.files import File
from apple.data.options import Note, ReadOptions
from apple.data.schema import Column, column_key
from apple.data.tables.formats import open_table
from apple.data.tables.notation import Notation
from apple.data.tables.table import Request, Table
from apple.data.wording import listed
from apple.errors import DataError
from apple_clients.cli.requests import KINDS, Entry
from apple_clients.errors import ApiError, checked
from apple_clients.files import unreadable

_HEADINGS = {kind + ending: kind for kind in KINDS for ending in ("", "s")}
_TERM_HEADINGS = {
    "reference": "reference",
    "received_at": "(date[ _])?received([ _](at|on|date))?",
    "deadline": "deadline",
}


def read_list(path: Path, options: ReadOptions, note: Note) -> list[Entry]:
    """Each row's id, with the reference and the dates beside it. Other columns are skipped."""
    table = open_table(_file(path), Request(options, tuple(_HEADINGS), note))
    if _HEADINGS.keys().isdisjoint(map(column_key, table.names)):
        raise DataError(
            f"{table.file}: the header says {listed(table.names)}, but not subject, source or "
            "record. Put one of those words above the ids."
        )
    columns = _term_columns(table)
    used = {*_HEADINGS, *(column.key for column in columns.values())}
    if skipped := [name for name in table.names if column_key(name) not in used]:
        note(
            f"{table.file}: skipped {listed(skipped)}; beside the ids, only columns headed "
            "reference, received and deadline are read"
        )
    notation = Notation(table, options, columns.values(), note)
    entries: list[Entry] = []
    for batch in table.columns():
        terms = {
            term: _texts(batch[column.key])
            if term == "reference"
            else notation.values(batch[column.key], column).to_pylist()
            for term, column in columns.items()
        }
        entries += _entries(batch, terms)
    if not entries:
        raise DataError(f"{table.file}: there is no id below the header.")
    return entries


def _file(path: Path) -> File:
    # Held in memory, because the readers go over it several times and it may be a pipe.
    try:
        content = path.expanduser().read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
    return File(path.name, lambda: io.BytesIO(content))


def _term_columns(table: Table) -> dict[str, Column]:
    return {
        term: Column(name=name, type="category" if term == "reference" else "date")
        for term, heading in _TERM_HEADINGS.items()
        for name in table.names
        if re.fullmatch(heading, column_key(name))
    }


def _texts(cells: Cells) -> list[Any]:
    return list(cells.spread(cells.parsed(as_id), pa.string()).to_pylist())


def _entries(batch: Mapping[str, Cells], terms: Mapping[str, list[Any]]) -> Iterator[Entry]:
    columns = {heading: cells for heading, cells in batch.items() if heading in _HEADINGS}
    places = next(iter(columns.values())).places
    for row, ids in enumerate(zip(*map(_texts, columns.values()), strict=True)):
        named = [(_HEADINGS[key], id) for key, id in zip(columns, ids, strict=True) if id]
        given = {term: values[row] for term, values in terms.items()}
        # A source beside a subject may only say where to find them: it must not be erased whole.
        if len(named) > 1:
            raise DataError(
                f"{places[row]}: the row names a {named[0][0]} and a {named[1][0]}, so it is not "
                "clear which is to go. Give each a row of its own, or rename the column that only "
                "describes the other. A record within a source is written SOURCE/ID."
            )
        if named:
            yield Entry(*named[0], places[row], _terms(places[row], given))
        elif any(given.values()):
            raise DataError(f"{places[row]}: the request has no id. Fill it in, or remove the row.")


def _terms(place: str, given: Mapping[str, Any]) -> Terms | None:
    try:
        return checked(Terms, **given) if given else None
    except ApiError as error:
        raise DataError(f"{place}: {error}") from None
