"""Types of columns and expressions that PostgreSQL stores otherwise than SQLite."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import JSON, Float, String
from sqlalchemy.types import TypeDecorator, UserDefinedType

_NUL_IN_JSON = re.compile(r"\\\\|\\u000[01]")
_ESCAPE_IN_JSON = re.compile(r"\\\\|\\u0001\\u000[12]")
_JSON_ESCAPES = {r"\u0000": r"\u0001\u0001", r"\u0001": r"\u0001\u0002"}
_JSON_ORIGINALS = {escape: original for original, escape in _JSON_ESCAPES.items()}


def escape(text: str) -> str:
    """PostgreSQL's text cannot hold a NUL. This keeps both equality and order."""
    return text.replace("\1", "\1\2").replace("\0", "\1\1")


def unescape(text: str) -> str:
    return re.sub("\1[\1\2]", lambda pair: chr(ord(pair[0][1]) - 1), text) if "\1" in text else text


def escape_json(document: str) -> str:
    """`escape`, for each string in a document."""
    return _NUL_IN_JSON.sub(lambda found: _JSON_ESCAPES.get(found[0], found[0]), document)


def unescape_json(document: str) -> str:
    return _ESCAPE_IN_JSON.sub(lambda found: _JSON_ORIGINALS.get(found[0], found[0]), document)


@dataclass(frozen=True)
class ToVeil:
    """A parameter that its connection encrypts, under the veil of its transaction."""

    text: str = field(repr=False)


class Veiled(UserDefinedType[Any]):
    """For what must end with a forget. SQL can test it for equality, and no more."""

    cache_ok = True

    def __init__(self, dumps: Callable[[Any], str | None], loads: Callable[[str], Any]) -> None:
        self.dumps, self.loads = dumps, loads

    def get_col_spec(self, **_: Any) -> str:
        return "veiled"

    def bind_processor(self, dialect: Any) -> Callable[[Any], ToVeil | None]:
        def process(value: Any) -> ToVeil | None:
            text = None if value is None else self.dumps(value)
            return None if text is None else ToVeil(text)

        return process

    def result_processor(self, dialect: Any, coltype: object) -> Callable[[bytes | None], Any]:
        return lambda stored: stored and self.loads(dialect.veils.lift(stored).decode())


class _JsonText(UserDefinedType[str]):
    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "TEXT"

    def result_processor(self, dialect: Any, coltype: object) -> Callable[[str | None], Any]:
        return lambda document: document and unescape_json(document)


class OneOf(TypeDecorator[str]):
    """Text of which only these values can be written, so that the list of them is complete."""

    impl = String
    cache_ok = True

    def __init__(self, values: tuple[str, ...]) -> None:
        super().__init__()
        self.values = values

    def process_bind_param(self, value: str | None, dialect: Any) -> str | None:
        if value is not None and value not in self.values:
            raise ValueError(f"{value} is not among {self.values}.")
        return value


def _figure(value: float) -> str | None:
    """SQLite stores a NaN as null."""
    return None if math.isnan(value) else repr(float(value))


VEILED_TEXT: Any = String().with_variant(Veiled(str, str), "postgresql")
VEILED_FLOAT: Any = Float().with_variant(Veiled(_figure, float), "postgresql")
VEILED_JSON: Any = JSON(none_as_null=True).with_variant(
    Veiled(json.dumps, json.loads), "postgresql"
)
JSON_TEXT: Any = String().with_variant(_JsonText(), "postgresql")
"""A document that is read as text."""
