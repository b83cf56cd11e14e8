"""A column of a batch as its file gave it, before any value has a meaning.

A column is held as its distinct values. Each is then parsed once, by plain Python, and the results
are spread over the rows by Arrow.
"""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple.data.schema import category_key, id_key
from apple.data.wording import quoted
from apple.errors import DataError

T = TypeVar("T")

Cell = str | bool | int | float | datetime | list[object] | None
"""A list stands for all that is not one plain value. It is refused only where it is read."""

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N"})
# These are real categories, but can be nothing but a gap among numbers or dates.
MISSING_MEASURE = MISSING | {"None", "none", "na", "NAN", "NaT", "<NA>", "-", "--", "."}


class CellError(Exception):
    """Says what is wrong with a value, in words that follow 'column "x" holds "y", '."""


@dataclass(frozen=True)
class Places:
    """Where the rows of a batch were read."""

    file: str
    lines: Sequence[int]
    unit: str = "line"

    def __getitem__(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.lines[row]}"


@dataclass(frozen=True)
class Cells:
    name: str
    places: Places
    values: Sequence[Cell]
    """The distinct values, in the order in which they first occur."""
    codes: NDArray[np.int32]
    """For each row, the index of its value."""

    @classmethod
    def of(cls, name: str, places: Places, cells: Iterable[Cell]) -> Self:
        values: list[Cell] = []
        codes: list[int] = []
        known: dict[object, int] = {}
        for cell in cells:
            # The type is part of the key because True == 1.
            key = None if isinstance(cell, list) else (type(cell), cell)
            codes.append(known.setdefault(key, len(values)))
            if codes[-1] == len(values):
                values.append(cell)
        return cls(name, places, values, np.array(codes, np.int32))

    @classmethod
    def of_arrow(cls, name: str, places: Places, array: pa.Array) -> Self:
        encoded = array.dictionary_encode(null_encoding="encode")
        return cls(name, places, encoded.dictionary.to_pylist(), encoded.indices.to_numpy())

    def place_of(self, index: int) -> str:
        """Where the distinct value with this index first occurs."""
        return self.places[int(np.argmax(self.codes == index))]

    def describe(self, index: int) -> str:
        value = self.values[index]
        holds = "is empty" if is_blank(value) else f"holds {quoted(str(value).strip())}"
        return f"{self.place_of(index)}: column {quoted(self.name)} {holds}"

    def parsed(self, parse: Callable[[Cell], T]) -> list[T]:
        """What `parse` makes of each distinct value."""
        results: list[T] = []
        try:
            for value in self.values:
                results.append(parse(value))
        except CellError as error:
            raise DataError(f"{self.describe(len(results))}, {error}") from None
        return results

    def spread(self, results: Sequence[object], arrow_type: pa.DataType) -> pa.Array:
        """One result for each row, from one for each distinct value."""
        return pa.array(results, arrow_type).take(self.codes)


def is_blank(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def as_text(cell: Cell) -> str:
    """The cell as a CSV file would hold it."""
    match cell:
        case str():
            return cell
        case None:
            return ""
        case bool():
            return str(cell).lower()
        case float():
            return "" if cell != cell else np.format_float_positional(cell + 0.0, trim="-")
        case datetime():
            return cell.date().isoformat() if cell.time() == time() else cell.isoformat()
        case list():
            raise CellError("which is not one plain value. Flatten the column, or --ignore it.")
    return str(cell)


def as_prose(cell: Cell) -> str:
    """The text of a text record."""
    return in_one_form(as_text(cell)).strip()


def in_one_form(text: str) -> str:
    """The same however its file was saved."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")
    return unicodedata.normalize("NFC", text)


def as_id(cell: Cell) -> str | None:
    if isinstance(cell, float) and abs(cell) >= 1e15:
        raise CellError("a number so long that it may have lost digits. Store ids as text.")
    return id_key(as_text(cell)) or None


class Gaps:
    """The spellings of a missing value in one column."""

    def __init__(self, usual: frozenset[str], declared: Iterable[str]) -> None:
        self._usual = usual
        self.declared = {category_key(spelling) for spelling in declared}

    def __contains__(self, cell: Cell) -> bool:
        if cell is None or cell != cell or (isinstance(cell, str) and cell.strip() in self._usual):
            return True
        return bool(self.declared) and category_key(as_text(cell)) in self.declared
