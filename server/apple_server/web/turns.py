"""Short work for many requests, one at a time.

Threads share one interpreter. Dozens that contend for it finish less than one does, and leave
little of it to the thread of a forget.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

TURN_SECONDS = 0.1


class Turns:
    """For the event loop alone. First come, first served."""

    def __init__(self) -> None:
        self._free = asyncio.Lock()

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        """Work that outlasts its turn goes on, and holds up nobody."""
        await self._free.acquire()
        with ExitStack() as turn:
            turn.callback(self._free.release)
            turn.callback(asyncio.get_running_loop().call_later(TURN_SECONDS, turn.close).cancel)
            yield
