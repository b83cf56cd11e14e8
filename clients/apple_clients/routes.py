"""From the names that users type to the paths of the API."""

import re
from dataclasses import dataclass
from typing import Self

from pydantic import TypeAdapter, ValidationError

from apple.api.base import Name
from apple.api.models import LATEST
from apple_clients.errors import ApiError

_NAME: TypeAdapter[str] = TypeAdapter(Name)


def route(*segments: str | int) -> str:
    """Every segment must be a name: one such as `..` or `a/b` would lead to another route."""
    for segment in segments:
        try:
            _NAME.validate_python(str(segment))
        except ValidationError as error:
            rule = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ApiError.invalid(f'"{segment}" is not a name: {rule}.') from None
    return "/".join(["/v1", *map(str, segments)])


@dataclass(frozen=True)
class Ref:
    """A version as users name it: `MODEL`, `MODEL:3` or `MODEL@alias`."""

    model: str
    version: int | str

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"([^:@]+)(?::([0-9]{1,9})|@([^:@]+))?", text)
        if not match:
            raise ApiError.invalid(
                f'"{text}" names no version. Write MODEL for the latest, MODEL:3 or MODEL@alias.'
            )
        model, number, alias = match.groups()
        return cls(model, int(number) if number else alias or LATEST)


def version_route(ref: str, *rest: str) -> str:
    named = Ref.parse(ref)
    return route("models", named.model, "versions", named.version, *rest)
