"""Bearer tokens."""

from datetime import datetime
from typing import Literal, Self

from pydantic import model_validator

from apple.api.base import Body, Name
from apple.value import Value

Role = Literal["reader", "trainer", "eraser", "admin"]


class NewToken(Value):
    name: Name
    role: Role
    clearances: tuple[Name, ...] | Literal["all"] | None = None
    """The labels that it may see. A reader has public and internal by default, the others all."""

    @model_validator(mode="after")
    def _admins_see_all(self) -> Self:
        if self.role == "admin" and self.clearances not in (None, "all"):
            raise ValueError("an admin can make any token, and so is cleared for all labels")
        return self


class Holder(Body):
    """Whoever holds a token."""

    name: str
    role: Role
    clearances: list[str] | Literal["all"]


class Token(Holder):
    created_at: datetime


class IssuedToken(Token):
    token: str
    """Shown once: the registry keeps only a hash."""
