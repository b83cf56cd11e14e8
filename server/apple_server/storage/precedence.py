"""Letting requests that someone waits for go before work that can bear a short delay."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Precedence:
    """Threads share one interpreter, so two that run together both take twice as long."""

    def __init__(self) -> None:
        self._change, self._claims = threading.Condition(), 0

    @contextmanager
    def claim(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def give_way(self, seconds: float) -> None:
        """Until nobody claims it, and for so many seconds at most."""
        with self._change:
            self._change.wait_for(lambda: not self._claims, seconds)

    def _count(self, change: int) -> None:
        with self._change:
            self._claims += change
            self._change.notify_all()
