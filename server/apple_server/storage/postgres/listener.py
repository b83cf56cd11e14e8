"""Hearing of the commits of other processes, so that no job or answer waits for the next poll."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import psycopg

from apple_server.storage.postgres.connections import Address

CHANNEL = "apple"
RECONNECT_SECONDS = 1.0


class Listener:
    """What it misses while the server is away, the polls find."""

    def __init__(self, address: Address, own: str, heard: Callable[[], None]) -> None:
        self._address, self._own, self._heard = address, own, heard
        self._stop, self._stopped = socket.socketpair()
        self._poll = select.poll()
        self._poll.register(self._stopped, select.POLLIN)
        self._thread = threading.Thread(target=self._loop, name="listener", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.close()
        self._thread.join()
        self._stopped.close()

    def _loop(self) -> None:
        pause = 0.0
        while not self._poll.poll(pause * 1000):
            pause = RECONNECT_SECONDS
            with suppress(psycopg.Error), self._address.connect() as link:
                link.execute(f"LISTEN {CHANNEL}")
                self._poll.register(descriptor := link.fileno(), select.POLLIN)
                try:
                    while self._stopped.fileno() not in dict(self._poll.poll()):
                        if {news.payload for news in link.notifies(timeout=0)} - {self._own}:
                            self._heard()
                finally:
                    self._poll.unregister(descriptor)
