"""Hearing of the commits of other processes, so that no job or answer waits for the next poll."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import psycopg

from apple_server.storage.postgres.connections import Address, Link
from apple_server.storage.postgres.presence import be_present

CHANNEL = "apple"
RECONNECT_SECONDS = 1.0


class Listener:
    """What it misses while the server is away, the polls find."""

    def __init__(self, address: Address, link: Link, own: str, heard: Callable[[], None]) -> None:
        """It takes over the connection that shows this process's presence, and renews that."""
        self._address, self._own, self._heard = address, own, heard
        self._stop, self._stopped = socket.socketpair()
        self._poll = select.poll()
        self._poll.register(self._stopped, select.POLLIN)
        self._thread = threading.Thread(None, self._loop, "listener", (link,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.close()
        self._thread.join()
        self._stopped.close()

    def _loop(self, first: Link) -> None:
        with suppress(psycopg.Error), first:
            self._listen(first)
        while not self._poll.poll(RECONNECT_SECONDS * 1000):
            with suppress(psycopg.Error), self._address.connect() as link:
                be_present(link)
                self._listen(link)

    def _listen(self, link: Link) -> None:
        link.execute(f"LISTEN {CHANNEL}")
        self._poll.register(descriptor := link.fileno(), select.POLLIN)
        try:
            while self._stopped.fileno() not in dict(self._poll.poll()):
                if {news.payload for news in link.notifies(timeout=0)} - {self._own}:
                    self._heard()
        finally:
            self._poll.unregister(descriptor)
