"""Where a table begins in a text file or a sheet, and which of its fields have names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from apple.data.cells import Cells, is_blank
from apple.data.schema import column_key
from apple.data.tables.numbers import is_number
from apple.data.tables.table import Request, no_rows
from apple.data.wording import listed, quoted
from apple.errors import DataError

TOP_ROWS = 50
"""How many rows are searched for the header."""

_YEAR = re.compile(r"(19|20)[0-9][0-9]")


class Row(NamedTuple):
    line: int
    fields: Sequence[str]

    @property
    def filled(self) -> int:
        return sum(not is_blank(field) for field in self.fields)

    @property
    def keys(self) -> set[str]:
        return set(map(column_key, self.fields)) - {""}

    @property
    def is_comment(self) -> bool:
        return self.fields[0].startswith("# ")


@dataclass(frozen=True)
class Header:
    fields: Sequence[str]
    """A name for each field of a row, empty for a field that has none."""
    first_line: int
    """The first line that may hold data."""

    @property
    def names(self) -> list[str]:
        return [name for name in self.fields if name]

    def named(self, columns: Sequence[Cells]) -> list[Cells]:
        """The columns that have names. Only the first of the others, an index, may hold values."""
        for position, cells in enumerate(columns[1:], 2):
            for index, value in enumerate(() if cells.name else cells.values):
                if not is_blank(value):
                    raise DataError(
                        f"{cells.place_of(index)}: field {position} holds {quoted(value)}, "
                        "but its column has no name. Name the column, or remove it."
                    )
        return [cells for cells in columns if cells.name]


def find_header(file: str, rows: Sequence[Row], request: Request) -> Header:
    """The header, from the top rows of a file that are not blank."""
    if not rows:
        raise no_rows(file)
    if request.options.columns:
        header, above = _given_header(file, rows, request.options.columns)
    else:
        header, above = _own_header(file, rows, request.expected)
    for row in above:
        request.note(f"{file}: skipped line {row.line}, a title")
    data = (row for row in rows if row.line >= header.first_line)
    if not header.fields[0] and any(not is_blank(row.fields[0]) for row in data):
        request.note(f"{file}: skipped the first column, an index with no name")
    return header


def _given_header(
    file: str, rows: Sequence[Row], columns: Sequence[str]
) -> tuple[Header, Sequence[Row]]:
    keys = set(map(column_key, columns))
    for position, row in enumerate(rows):
        if row.keys == keys:
            return _header_at(rows, position), rows[:position]
        if len(row.keys & keys) > len(keys) / 2:
            raise DataError(
                f"{file}, line {row.line}: this is a header, and it differs from --columns in "
                f"{listed(sorted(row.keys ^ keys))}. Leave --columns out, or correct it."
            )
        if not _is_title(rows, position, len(columns)):
            return Header([name.strip() for name in columns], row.line), rows[:position]
    raise DataError(
        f"{file}, line {rows[0].line}: --columns names {len(columns)} columns, but the rows hold "
        "one value each. Check the names, or name the separator with --delimiter."
    )


def _is_title(rows: Sequence[Row], position: int, width: int) -> bool:
    """With no header below it, a title must look like one: some words, alone on their line."""
    row = rows[position]
    if row.filled > 1 or is_blank(row.fields[0]) or is_number(row.fields[0]):
        return row.is_comment
    # A spreadsheet pads a title with empty fields. In two columns, a row with a gap is the same.
    is_set_apart = all(other.line != row.line + 1 for other in rows) and row is not rows[-1]
    return row.is_comment or len(row.fields) < width or width > 2 or (width == 2 and is_set_apart)


def _own_header(
    file: str, rows: Sequence[Row], expected: Sequence[str]
) -> tuple[Header, Sequence[Row]]:
    keys = set(map(column_key, expected))
    row = _likeliest_header(rows, keys)
    position = rows.index(row)
    if len(row.keys & keys) < 2 and _looks_like_data(row, rows[position + 1 :], keys):
        raise DataError(
            f"{file}, line {row.line}: this looks like data, not like a header: "
            f"{listed(map(str.strip, row.fields), 5)}. If the file has no header, name its "
            f"{len(row.fields)} columns with --columns A,B,..."
        )
    return _header_at(rows, position), rows[:position]


def _likeliest_header(rows: Sequence[Row], expected: set[str]) -> Row:
    """The row with the most expected names, else the first that is too full to be a title."""
    plain = [row for row in rows if not row.is_comment] or rows
    widest = max(row.filled for row in plain)
    first_full = next(row for row in plain if row.filled > widest / 2)
    best = max(rows, key=lambda row: len(row.keys & expected) + (row.filled > widest / 2) / 2)
    matches = len(best.keys & expected)
    # One name alone, below a row as full, is a value that happens to be spelt like a column.
    below_a_full_row = first_full.line < best.line and first_full.filled >= best.filled
    is_value = matches == 1 and below_a_full_row and widest > 1
    return best if matches and not is_value else first_full


def _looks_like_data(row: Row, below: Sequence[Row], expected: set[str]) -> bool:
    """Names seldom come back further down their columns, and are seldom numbers."""
    names = {index: field.strip() for index, field in enumerate(row.fields) if field.strip()}
    if list(names.values()) == [str(number) for number in range(len(names))]:
        return False  # As pandas numbers the columns that have no names.
    words = {index: name for index, name in names.items() if not is_number(name)}
    names_a_column = any(column_key(word) in expected for word in words.values())
    figures = [name for name in names.values() if is_number(name) and not _YEAR.fullmatch(name)]
    come_back = any(
        field.strip() == words.get(index)
        for other in below
        if other.fields != row.fields
        for index, field in enumerate(other.fields)
    )
    # Against an expected name one sign is too little: the column smoker may well hold "smoker".
    signs = (bool(figures), come_back)
    return all(signs) if names_a_column else any(signs)


def _header_at(rows: Sequence[Row], position: int) -> Header:
    row = rows[position]
    names = [" ".join(field.split()) for field in row.fields]
    return Header(names, row.line + 1 + sum(field.count("\n") for field in row.fields))
