"""Work that falls due with time, and not with a request."""

import logging
import threading
from collections.abc import Callable, Sequence

from apple_server.storage.store import Store

EVERY_SECONDS = 1.0

Chore = Callable[[Store], None]
"""Does whatever is due. It must cost little when nothing is, and may run in several processes."""

log = logging.getLogger(__name__)


class Chores:
    """A thread for each, so that a slow one keeps no other waiting."""

    def __init__(self, store: Store, chores: Sequence[Chore]) -> None:
        self._store, self._stopping = store, threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=(chore,), daemon=True) for chore in chores
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Each has a last turn, or a short command on a folder would never get to it."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _repeat(self, chore: Chore) -> None:
        stopping = False
        while not stopping:
            stopping = self._stopping.wait(EVERY_SECONDS)
            try:
                chore(self._store)
            except Exception:
                log.exception("A chore failed, and will be tried again.")
