"""This process as a holder of copies: it keeps them only while it can be told to give them up."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Protocol

from apple.stash import Stash
from apple_server.errors import StoreError
from apple_server.resident.opened import Opened
from apple_server.resident.recalls import Recalls, Ticket

POLL_SECONDS = 0.05
"""For the recalls of other processes. This one's own wake it at once."""
PATIENCE_SECONDS = 30
HOLDERS = "holders"
"""The folder of the recalls, which all processes of the registry share."""

log = logging.getLogger(__name__)


class Keeper(Protocol):
    """Of things that were made from blobs, each under its blob's id."""

    def names(self) -> set[str]: ...

    def drop(self, names: Collection[str]) -> None:
        """When it returns, they are wiped."""


class Holder:
    def __init__(self, folder: Path, room: int, destroyed: Callable[[set[str]], set[str]]) -> None:
        """`destroyed` picks, from the ids of blobs, those that the registry does not have."""
        self.room = room
        """In bytes, for each keeper."""
        self.stash: Stash[Any] = Opened()
        """This process's own. It has no room until it is admitted."""
        self._recalls, self._destroyed = Recalls(folder), destroyed
        self._keepers: set[Keeper] = set()
        self._lock, self._wake = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._closed = False

    def admit(self, keeper: Keeper) -> int:
        """The room that it gets. Call this before it reads anything that it is to keep."""
        with self._lock:
            if self._closed or not self.room:
                return 0
            if not self._thread:
                try:
                    ticket = self._recalls.take()
                except OSError:  # a full disk, or one without locks: the work goes on, slower
                    return 0
                self._thread = threading.Thread(target=self._watch, args=(ticket,), daemon=True)
                self._thread.start()
            self._keepers.add(keeper)
            return self.room

    def open_stash(self) -> Stash[Any]:
        self.stash.room = self.admit(self.stash)
        return self.stash

    def recall(self) -> None:
        """After a purge. It returns once no process keeps anything of a destroyed blob."""
        waiting, started = self._recalls.issue(), time.monotonic()
        self._wake.set()
        while waiting := self._recalls.unanswered(waiting):
            if (waited := time.monotonic() - started) > PATIENCE_SECONDS:
                raise StoreError(
                    "A process of this registry may still hold destroyed data in memory, and does "
                    "not answer. If it was suspended, resume it or end it. "
                    f"It holds a lock on a file in {self._recalls.folder}."
                )
            time.sleep(min(0.001 + waited / 10, POLL_SECONDS))

    def close(self) -> None:
        with self._lock:
            self._closed, self.stash.room = True, 0
        self._wake.set()
        if self._thread:
            self._thread.join()

    def _watch(self, ticket: Ticket) -> None:
        while not self._closed:
            self._wake.wait(POLL_SECONDS)
            self._wake.clear()
            try:
                if self._recalls.is_recalled(ticket):
                    ticket = self._answer(ticket)
            except Exception:
                log.exception("A recall cannot be answered for now.")
                self._wake.wait(1)
        self._give_up(lambda names: names)
        ticket.file.close()

    def _answer(self, old: Ticket) -> Ticket:
        new = self._recalls.take()  # first, so that a recall that comes meanwhile is not lost
        try:
            self._give_up(self._destroyed)
        except BaseException:
            new.file.close()
            raise
        old.file.close()
        return new

    def _give_up(self, choose: Callable[[set[str]], set[str]]) -> None:
        with self._lock:
            keepers = list(self._keepers)
        kept = {keeper: keeper.names() for keeper in keepers}
        gone = choose(set().union(*kept.values()))
        for keeper, names in kept.items():
            if own := names & gone:
                keeper.drop(own)
