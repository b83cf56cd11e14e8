"""What the cells of one file mean, given how that file writes numbers and dates.

1,234 and 01/02/2024 can each be read in two ways. An option settles which, or else another value
in the same file that can be read in only one. Failing both, the value is an error.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import TypeVar

import pyarrow as pa

from apple.data.cells import MISSING, MISSING_MEASURE, Cell, CellError, Cells, Gaps, as_text
from apple.data.options import DateOrder, DecimalMark, ReadOptions
from apple.data.rows import FEATURE_TYPES
from apple.data.schema import Column, category_key
from apple.data.tables import dates, numbers
from apple.data.tables.table import Table

Way = TypeVar("Way")

_DECIMAL_COMMA = re.compile(r"\s*-?[0-9]+,[0-9]+\s*")
_VOTES_PER_COLUMN = 100


class Notation:
    def __init__(self, table: Table, options: ReadOptions, measures: Collection[str]) -> None:
        """`measures` are the keys of the columns of numbers and dates, which give the evidence."""
        self._table = table
        self._options = options
        self._measures = measures

    def values(self, cells: Cells, column: Column) -> pa.Array:
        """The column's value in each row, null where it is missing."""
        usual = MISSING if column.type == "category" else MISSING_MEASURE
        gaps = Gaps(usual, column.missing + self._options.missing_in(column.name))
        arrow_type = FEATURE_TYPES[column.type]
        if column.type == "number" and not gaps.declared and (plain := self._plain(cells)):
            return cells.spread(plain, arrow_type)
        parse = {"number": self._number, "category": self.category, "date": self._date}[column.type]
        return cells.spread(
            cells.parsed(lambda cell: None if self._is_gap(cell, gaps) else parse(cell)), arrow_type
        )

    def category(self, cell: Cell) -> str:
        text = as_text(cell)
        if _DECIMAL_COMMA.fullmatch(text) and self._has_decimal_commas:
            text = text.replace(",", ".")
        return category_key(text)

    def _is_gap(self, cell: Cell, gaps: Gaps) -> bool:
        # A declared -999 also stands for the -999,0 of a file with decimal commas.
        return cell in gaps or (bool(gaps.declared) and self.category(cell) in gaps.declared)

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
        # Without a sign of decimal commas, 1.234 is what programs mean by it.
        if self._decimal_mark is None and ("," in text or self._has_decimal_commas):
            raise CellError(
                f"which can be {' or '.join(map(as_text, found.values()))}. "
                'Name the decimal mark with --decimal "." or --decimal ",".'
            )
        if (mark := self._decimal_mark or ".") not in found:
            raise CellError(
                f'but the file\'s decimal mark is "{mark}". '
                "Write all numbers alike, or name the mark with --decimal."
            )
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
        return found[self._date_order]

    @property
    def _has_decimal_commas(self) -> bool:
        mark = self._decimal_mark
        return mark == "," if mark else self._table.decimal_commas_are_likely

    @cached_property
    def _decimal_mark(self) -> DecimalMark | None:
        return self._options.decimal or self._evidence(numbers.readings, re.compile("[.,]"))

    @cached_property
    def _date_order(self) -> DateOrder | None:
        return self._options.date_order or self._evidence(dates.readings, re.compile("[/-]"))

    def _evidence(
        self, readings: Callable[[str], Mapping[Way, object]], sign: re.Pattern[str]
    ) -> Way | None:
        """The way that most values demand, in the first batch in which any does."""
        for columns in self._table.columns():
            votes: Counter[Way] = Counter()
            for key in columns.keys() & self._measures:
                texts = (cell for cell in columns[key].values if isinstance(cell, str))
                possible = map(readings, filter(sign.search, texts))
                demanded = (way for ways in possible if len(ways) == 1 for way in ways)
                votes.update(islice(demanded, _VOTES_PER_COLUMN))
            if votes:
                return max(votes, key=lambda way: (votes[way], str(way)))
        return None
