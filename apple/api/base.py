"""What the bodies of every feature share."""

import re
from datetime import UTC, datetime
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from apple.data.schema import id_key

Device = Literal["auto", "cpu", "cuda"]


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", text):
        raise ValueError(
            "a name has up to 100 letters, digits, '_', '.' or '-', and starts with none of '.-'"
        )
    return text


Name = Annotated[str, AfterValidator(_name)]
"""Of a dataset, a model, an alias, a label or a token."""


def _id(text: str) -> str:
    if not id_key(text):
        raise ValueError("an id cannot be empty")
    return id_key(text)


Id = Annotated[str, AfterValidator(_id)]
"""Of a source, a subject or a record, in the form in which the readers store it."""


def _moment(moment: datetime) -> datetime:
    if not 1970 < moment.year < 9000:
        raise ValueError("write a date as 2026-03-31, or a time as 2026-03-31T12:00:00Z")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[datetime, AfterValidator(_moment)]
"""A time, or a date for its first moment. With no zone it is in UTC."""


class Body(BaseModel):
    """A response. Fields that it does not know are kept, so an old client reads a new server."""

    model_config = ConfigDict(
        extra="allow",
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )


Item = TypeVar("Item")


class Page(Body, Generic[Item]):
    items: list[Item]
    next_cursor: str | None = None
    """Pass it as `cursor` for the next page. Null on the last."""


class Problem(Body):
    """An error, as RFC 9457 has it."""

    type: str
    title: str
    status: int
    detail: str
    """The cause and the remedy."""
    successor: int | None = Field(default=None, exclude_if=lambda value: value is None)
    """With 410: the version that took the revoked one's place."""
    job: int | None = Field(default=None, exclude_if=lambda value: value is None)
    """The job that is building what was asked for."""
