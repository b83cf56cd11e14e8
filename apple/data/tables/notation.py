"""What the cells of one file mean, given how that file writes numbers and dates.

1,234 and 01/02/2024 can each be read in two ways. An option settles which, or else another value
in the same file that can be read in only one. Failing both, the value is an error.

That other value may be forgotten one day, and the twin never sees it. So it only ever settles what
would be an error without it. Where it would change a reading, the file is refused.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from functools import cache, cached_property
from itertools import islice
from typing import TypeVar, cast

import pyarrow as pa

from apple.data.cells import MISSING, MISSING_MEASURE, Cell, CellError, Cells, Gaps, as_text
from apple.data.options import DateOrder, DecimalMark, Note, ReadOptions
from apple.data.rows import FEATURE_TYPES
from apple.data.schema import Column, ColumnType, category_key
from apple.data.tables import dates, numbers
from apple.data.tables.table import Table

Way = TypeVar("Way")

_DECIMAL_COMMA = re.compile(r"\s*-?[0-9]+,[0-9]+\s*")
_VOTES_PER_COLUMN = 100
_NAME_THE_MARK = 'Name the decimal mark with --decimal "." or --decimal ",".'
_MARKS = {".": "decimal points", ",": "decimal commas"}
_ORDERS = {"dmy": "the day first", "mdy": "the month first"}


class Notation:
    def __init__(
        self, table: Table, options: ReadOptions, columns: Collection[Column], note: Note
    ) -> None:
        """The numbers and dates among `columns` give the evidence."""
        self._table = table
        self._options = options
        self._columns = columns
        self._note = cache(note)  # Each remark once.
        # What holds when no row says otherwise, and so what no row may change.
        self._commas_by_default = (
            options.decimal == "," if options.decimal else table.decimal_commas_are_likely
        )

    def values(self, cells: Cells, column: Column) -> pa.Array:
        """The column's value in each row, null where it is missing."""
        gaps, arrow_type = self._gaps(column), FEATURE_TYPES[column.type]
        if column.type == "number" and not gaps.declared and (plain := self._plain(cells)):
            return cells.spread(plain, arrow_type)
        parse = {"number": self._number, "category": self.category, "date": self._date}[column.type]

        def value(cell: Cell) -> Cell:
            if cell in gaps:
                return None
            # A declared -999 also stands for the -999,0 of a file with decimal commas.
            parsed = cast(Cell, parse(cell))
            return None if gaps.declared and as_text(parsed) in gaps.declared else parsed

        return cells.spread(cells.parsed(value), arrow_type)

    def category(self, cell: Cell) -> str:
        is_figure = _DECIMAL_COMMA.fullmatch(as_text(cell))
        if is_figure and self._has_decimal_commas != self._commas_by_default:
            raise CellError(f"which can be a number or a text with a comma. {_NAME_THE_MARK}")
        return self.likely_category(cell)

    def likely_category(self, cell: Cell) -> str:
        """Good enough to propose a schema from, but not to store."""
        text = as_text(cell)
        if _DECIMAL_COMMA.fullmatch(text) and self._has_decimal_commas:
            text = text.replace(",", ".")
        return category_key(text)

    def _gaps(self, column: Column) -> Gaps:
        usual = MISSING if column.type == "category" else MISSING_MEASURE
        return Gaps(usual, column.missing + self._options.missing_in(column.name))

    def _plain(self, cells: Cells) -> list[float | None] | None:
        plain = numbers.plain_numbers(cells.values, MISSING_MEASURE)
        has_points = plain is not None and "." in numbers.joined_text(cells.values)
        return None if has_points and self._has_decimal_commas else plain

    def _number(self, cell: Cell) -> float:
        if isinstance(cell, int | float):
            return numbers.finite(cell)
        text = as_text(cell)
        found = numbers.readings(text)
        if not found:
            raise CellError(
                "but the dataset declares it a number. Correct the value, or leave the cell "
                "empty. If it stands for a missing value, say so with --missing COL=VALUE."
            )
        if found.get(".") == found.get(","):
            return numbers.finite(found["."])
        mark = self._decimal_mark
        # Unless something says otherwise, 1.234 is what programs mean by it.
        is_usual = "." in found and "," not in text and not self._commas_by_default
        if len(found) == 2 and is_usual and mark == ",":
            raise CellError(
                f"which can be {_either(found)}, since other values have decimal commas. "
                f"Write all numbers alike. {_NAME_THE_MARK}"
            )
        if mark is None and not is_usual:
            raise CellError(f"which can be {_either(found)}. {_NAME_THE_MARK}")
        if (mark := mark or ".") not in found:
            raise CellError(
                f'but the file\'s decimal mark is "{mark}". '
                "Write all numbers alike, or name the mark with --decimal."
            )
        if not self._options.decimal and (mark == "," or (len(found) == 2 and not is_usual)):
            self._tell(f"numbers were read with {_MARKS[mark]}", "--decimal")
        return numbers.finite(found[mark])

    def _date(self, cell: Cell) -> datetime:
        if isinstance(cell, datetime):
            return cell
        found = dates.readings(as_text(cell))
        if not found:
            raise CellError(
                "which is no date with a year of four digits. Write it like 2024-01-31, or leave "
                "the cell empty. If it stands for a missing value, say so with --missing COL=VALUE."
            )
        if len(found) == 2 and found["dmy"] == found["mdy"]:
            return found["dmy"]
        if self._date_order is None:
            raise CellError(
                "in which the day or the month may come first. "
                "Say which with --date-order dmy or --date-order mdy."
            )
        if self._date_order not in found:
            raise CellError(
                f"but the file's dates are in the order {self._date_order}. "
                "Write all dates alike, or name the order with --date-order."
            )
        if not self._options.date_order:
            self._tell(f"dates were read with {_ORDERS[self._date_order]}", "--date-order")
        return found[self._date_order]

    def _tell(self, choice: str, option: str) -> None:
        self._note(f"{self._table.file}: {choice}, as some of them demand; {option} says otherwise")

    @property
    def _has_decimal_commas(self) -> bool:
        mark = self._decimal_mark
        return mark == "," if mark else self._commas_by_default

    @cached_property
    def _decimal_mark(self) -> DecimalMark | None:
        return self._options.decimal or self._evidence("number", numbers.readings, "[.,]")

    @cached_property
    def _date_order(self) -> DateOrder | None:
        return self._options.date_order or self._evidence("date", dates.readings, "[/-]")

    def _evidence(
        self, type: ColumnType, readings: Callable[[str], Mapping[Way, object]], sign: str
    ) -> Way | None:
        """The way that most values demand, in the first batch in which any does.

        A value that demands the other way is refused when it is read, so a file that is accepted
        is unanimous, and so is any part of it. Gaps are never read, and therefore have no vote.
        """
        gaps = {column.key: self._gaps(column) for column in self._columns if column.type == type}
        for columns in self._table.columns():
            votes: Counter[Way] = Counter()
            for key in columns.keys() & gaps.keys():
                texts = (cell for cell in columns[key].values if isinstance(cell, str))
                signed = filter(re.compile(sign).search, texts)
                possible = (readings(text) for text in signed if text not in gaps[key])
                demanded = (way for ways in possible if len(ways) == 1 for way in ways)
                votes.update(islice(demanded, _VOTES_PER_COLUMN))
            if votes:
                return max(votes, key=lambda way: (votes[way], str(way)))
        return None


def _either(found: Mapping[DecimalMark, float]) -> str:
    return " or ".join(map(as_text, found.values()))
