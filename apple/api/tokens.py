"""Bearer tokens."""

from datetime import datetime
from typing import Literal

from apple.api.base import Body, Name
from apple.value import Value

Role = Literal["reader", "trainer", "eraser", "admin"]


class NewToken(Value):
    name: Name
    role: Role


class Token(Body):
    name: str
    role: Role
    created_at: datetime


class IssuedToken(Token):
    token: str
    """Shown once: the registry keeps only a hash."""
