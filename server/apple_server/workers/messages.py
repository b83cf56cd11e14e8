"""What passes between a pool and its own child processes, over a socket that has no name."""

from dataclasses import dataclass
from typing import Any


class TaskError(Exception):
    """A fault in a task. It carries the type's name alone, since the text could quote a record."""


@dataclass(frozen=True)
class Stop:
    """Give the task up, at its next yield."""


@dataclass(frozen=True)
class Yielded:
    value: Any


@dataclass(frozen=True)
class Finished:
    cpu_seconds: float


@dataclass(frozen=True)
class Failed:
    error: Exception
