"""What kinds of value a column of a first upload holds, and so which type it should have."""

import re
from collections import Counter
from datetime import datetime
from typing import Literal

import numpy as np

from apple.data.cells import MISSING, MISSING_MEASURE, Cell, Cells, Gaps, as_text
from apple.data.options import Note
from apple.data.schema import ColumnType
from apple.data.tables import dates, numbers
from apple.data.wording import quoted
from apple.errors import DataError

Sort = Literal["gap", "gap or word", "number", "padded", "date", "quantity", "code", "word"]

_PADDED = re.compile(r"0[0-9]+")
_CODE = re.compile(r"[A-Za-z]{1,3}-?[0-9][\w.]*")
_QUANTITY = re.compile(
    r"-?([$€£¥(]?) ?-?[0-9][0-9.,]*( ?(?:[%$€£¥)-]|(?!st|nd|rd|th)[^\W\d][^\s\d]{0,5})?)"
)
_DATE_NAME = re.compile(r"(?i:(\b|_)date(\b|_))|[a-z]Date$")
_ID_NAME = re.compile(r"(?i:(\b|_)id)$|[a-z]I[dD]$")
_MANY_WORDS = 10
"""With more different words than this among its numbers, a column is a mixture by design."""


class Survey:
    """Takes in one column, batch by batch, in bounded memory."""

    def __init__(self, name: str, missing: tuple[str, ...]) -> None:
        self.name = name
        self._gaps = Gaps(MISSING, missing)
        self._counts: Counter[Sort] = Counter()
        self._examples: dict[Sort, str] = {}
        self._words: set[str] = set()
        self._units: set[tuple[str, ...]] = set()
        self._never_repeats = True
        self._has_fractions = False
        self._sentences = 0

    def add(self, cells: Cells) -> None:
        self._never_repeats &= len(cells.values) == len(cells.codes)
        counts = np.bincount(cells.codes).tolist()
        plain = None if self._gaps.declared else numbers.plain_numbers(cells.values, MISSING)
        if plain and not re.search(" 0[0-9]", numbers.joined_text(cells.values)):
            gaps = sum(count for count, value in zip(counts, plain, strict=True) if value is None)
            self._counts["gap"] += gaps
            self._counts["number"] += len(cells.codes) - gaps
            self._has_fractions |= any(value % 1 for value in plain if value)
            return
        for index, sort in enumerate(cells.parsed(self._sort)):
            self._counts[sort] += counts[index]
            self._sentences += sort == "word" and str(cells.values[index]).count(" ") >= 3
            if sort not in self._examples:
                self._examples[sort] = cells.describe(index)

    def _sort(self, cell: Cell) -> Sort:
        if cell in self._gaps:
            return "gap"
        if isinstance(cell, datetime):
            return "date"
        if isinstance(cell, int | float) and not isinstance(cell, bool):
            self._has_fractions |= cell % 1 != 0
            return "number"
        text = as_text(cell).strip()
        if text in MISSING_MEASURE:
            return "gap or word"
        if _PADDED.fullmatch(text):
            return "padded"
        if found := numbers.readings(text):
            self._has_fractions |= not all(map(float.is_integer, found.values()))
            return "number"
        if dates.is_date(text):
            return "date"
        if len(self._words) <= _MANY_WORDS:
            self._words.add(text)
        if (quantity := _QUANTITY.fullmatch(text)) and any(quantity.groups()):
            if len(self._units) < 2:
                self._units.add((quantity[1], quantity[2].strip()))
            return "quantity"
        return "code" if _CODE.fullmatch(text) else "word"

    def column_type(self, note: Note) -> ColumnType:
        """Raises where a few values keep the column from being what the rest of it is."""
        counts, name = self._counts, quoted(self.name)
        present = self.rows - counts["gap"] - counts["gap or word"]
        as_category = f"--type {quoted(f'{self.name}=category')}"
        if not present:
            if not counts["gap or word"]:
                note(f"column {name} has no values, so it is a category; --type says otherwise")
            return "category"
        if counts["number"] == present:
            if _DATE_NAME.search(self.name):
                note(f"column {name} holds numbers; if they are dates, write them like 2024-01-31")
            return "number"
        if counts["date"] == present:
            return "date"
        if counts["number"] + counts["padded"] == present:
            note(f"column {name} has leading zeros, so it is a category; --type says otherwise")
            return "category"
        if len(self._units) == 1 and counts["quantity"] + counts["number"] == present:
            raise DataError(
                f"{self._examples['quantity']}, a number with a unit or a sign that is not read. "
                f"Write bare numbers, or keep the column as text with {as_category}."
            )
        usual: Sort = "date" if counts["date"] > counts["number"] else "number"
        if counts[usual] <= present / 2:
            return "category"
        if len(self._words) > _MANY_WORDS or counts["code"] > max(1, counts["word"]):
            note(f"column {name} mixes {usual}s with text, so it is a category")
            return "category"
        expected = (usual, "padded", "gap", "gap or word")
        strays = [text for sort, text in self._examples.items() if sort not in expected]
        if not strays:
            return "category"
        raise DataError(
            f"{strays[0]}, but most of its values are {usual}s. Correct the value, declare it "
            f"missing with --missing COL=VALUE, or keep the column as text with {as_category}."
        )

    @property
    def rows(self) -> int:
        return self._counts.total()

    @property
    def looks_like_free_text(self) -> bool:
        """Whether most rows hold several words, in a value that no earlier row has."""
        return self._sentences > self.rows / 2

    @property
    def looks_like_an_id(self) -> bool:
        is_measure = self._has_fractions or self._counts["date"] > 0
        is_telling = self.rows >= 100 or bool(_ID_NAME.search(self.name))
        return self._never_repeats and is_telling and not is_measure
