"""What the calls of every feature share."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

from apple_clients.connection import Connection

Texts = str | Iterable[str]
Row = Mapping[str, Any]
When = date | str
"""A date, a datetime, or either in ISO 8601. With no zone it is in UTC."""


class Calls:
    _api: Connection


def pace(watch: object) -> float:
    """The server answers the moment that the work ends, so this only paces reports of progress."""
    return 0.2 if watch else 30.0


def several(texts: Texts) -> Iterable[str]:
    """A bare string is one item: taken letter by letter, "17" would forget subjects 1 and 7."""
    return (texts,) if isinstance(texts, str) else texts
