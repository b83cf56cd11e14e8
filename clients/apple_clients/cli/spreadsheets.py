"""CSV in which what users wrote stays text when a spreadsheet opens it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence

_FORMULA = re.compile(r"[\s\x00-\x1f]*[=+@-].", re.DOTALL)
_NUMBER = re.compile(r"[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    return "".join(map(_line, rows))


def _line(row: Sequence[object]) -> str:
    line = io.StringIO()
    # Only the characters of the line end get a value quoted, and either one would begin a row.
    csv.writer(line, lineterminator="\r\n").writerow(map(_inert, row))
    return line.getvalue().removesuffix("\r\n") + "\n"


def _inert(cell: object) -> object:
    """An apostrophe is how spreadsheets mark text. A number or a lone sign needs none."""
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return cell
    return f"'{cell}" if _FORMULA.match(unicodedata.normalize("NFKC", cell)) else cell
