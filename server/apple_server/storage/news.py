"""Telling the requests that wait for something to look again."""

import asyncio
from contextlib import suppress


class News:
    """Any thread may ring. Those who wait do so on an event loop, and hold no thread."""

    def __init__(self) -> None:
        self.count = 0
        self._waiting: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}

    def ring(self) -> None:
        self.count += 1
        for heard, loop in self._waiting.copy().items():
            with suppress(RuntimeError):  # its loop has closed
                loop.call_soon_threadsafe(heard.set)

    async def after(self, count: int, seconds: float) -> None:
        """Returns once it has rung since it was at that `count`, or after so many seconds."""
        self._waiting[heard := asyncio.Event()] = asyncio.get_running_loop()
        try:
            if self.count == count:
                with suppress(TimeoutError):
                    await asyncio.wait_for(heard.wait(), seconds)
        finally:
            del self._waiting[heard]
