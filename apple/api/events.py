"""Webhooks, and the events that they are sent."""

from datetime import datetime
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from apple.api.base import Body, Name
from apple.value import Value

EventType = Literal[
    "version.published", "version.revoked", "version.collected", "version.alert", "erasure.done"
]
EventFormat = Literal["apple", "openlineage"]


def _address(url: str) -> str:
    parts = urlsplit(url)
    plain = url.isascii() and url.isprintable() and " " not in url
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not plain:
        raise ValueError("write an address as http://HOST/PATH or https://HOST/PATH, in ASCII")
    if "@" in parts.netloc:
        raise ValueError("an address is stored and shown as it is, so it may hold no password")
    return url


class NewWebhook(Value):
    name: Name
    url: Annotated[str, Field(max_length=2000), AfterValidator(_address)]
    format: EventFormat = "apple"
    events: Annotated[tuple[EventType, ...], Field(min_length=1)] = get_args(EventType)
    namespace: Name = "apple"
    """Of the jobs and the datasets in OpenLineage events."""
    bearer: Annotated[str, Field(pattern=r"^[!-~]{1,4000}$")] | None = None
    """A token that the address asks for. It is stored encrypted, and never shown."""


class Delivery(Body):
    entry: int
    """The event's number in the audit log."""
    type: EventType
    attempts: int
    attempted_at: datetime
    delivered: bool
    error: str | None
    """Of the last attempt that failed."""


class Webhook(Body):
    name: str
    url: str
    format: EventFormat
    events: list[EventType]
    namespace: str
    waiting: int
    """The events that it is yet to take."""
    error: str | None
    """Why the first of them is not delivered."""
    next_attempt_at: datetime | None
    created_at: datetime


class CreatedWebhook(Webhook):
    secret: str
    """Checks the signatures. It is shown once."""


class EventData(Body):
    """An event has those fields that its type has."""

    dataset: str | None = None
    model: str | None = None
    version: int | None = None
    predecessor: int | None = None
    aliases: list[str] | None = None
    margin: float | None = None
    job: int | None = None
    erasures: list[int] | None = None


class Event(Body):
    type: EventType
    timestamp: datetime
    entry: int
    """Its number in the audit log."""
    data: EventData
