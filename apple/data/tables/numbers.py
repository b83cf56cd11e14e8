"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5 and 1.2345e3."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

from apple.data.cells import Cell, CellError
from apple.data.options import DecimalMark
from apple.data.schema import TYPOGRAPHY


def _grammar(mark: str, comma: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?:[{comma} ']\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{comma}]\d\d)+[{comma}]\d{{3}}"
    digits = rf"(?:{thousands}|{lakhs}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[+-]?(?:{digits})(?:[eE][+-]?\d+)?", re.ASCII)


_GRAMMARS: dict[DecimalMark, re.Pattern[str]] = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_PLAIN = re.compile(r"[0-9.eE+\- ]*")
_INFINITE = re.compile(r"[+-]?(inf|infinity|\u221e)", re.IGNORECASE)


def readings(text: str) -> dict[DecimalMark, float]:
    """The text's value under each decimal mark that makes it a number."""
    text = " ".join(text.translate(TYPOGRAPHY).split())
    if _INFINITE.fullmatch(text):
        return dict.fromkeys(_GRAMMARS, math.inf)
    return {
        mark: float(text.translate(_TO_PYTHON[mark]))
        for mark, grammar in _GRAMMARS.items()
        if grammar.fullmatch(text)
    }


def is_number(text: str) -> bool:
    return bool(readings(text))


def plain_numbers(values: Sequence[Cell], gaps: frozenset[str]) -> list[float | None] | None:
    """The values at one stroke, if each is a gap or a finite number as programs write it.

    A column of measurements may have a new value in every row, and `readings` is slow for that.
    """
    if not set(map(type, values)) <= {str, int, float, NoneType}:
        return None
    present: list[Any] = [None if value in gaps else value for value in values]
    if not _PLAIN.fullmatch(joined_text(present)):
        return None
    with suppress(ValueError, OverflowError):
        numbers = [None if value is None else float(value) + 0.0 for value in present]
        if math.isfinite(sum(filter(None, numbers))):
            return numbers
    return None


def joined_text(values: Sequence[Cell]) -> str:
    """The values that are text, with a space before each, so that one search covers them all."""
    return " ".join(["", *(value for value in values if isinstance(value, str))])


def finite(number: float) -> float:
    """The number as it is stored: -0.0 is 0.0."""
    with suppress(OverflowError):
        if math.isfinite(number):
            return number + 0.0
    raise CellError("which is not a finite number. Correct the value, or leave the cell empty.")
