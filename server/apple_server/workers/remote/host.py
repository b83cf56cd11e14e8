"""The actor on a node. It starts ordinary workers there, and relays their messages unread."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from apple_server.workers.messages import Stop
from apple_server.workers.remote.sealing import Seal
from apple_server.workers.worker import Worker, WorkerLostError

POLL_SECONDS = 0.1


@dataclass
class _Guest:
    worker: Worker
    seal: Seal | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)
    """Or a connection could be closed, and its descriptor reused, under a thread that reads it."""


class Host:
    """Workers go by their process id. They end with this process, and it ends with its lease."""

    def __init__(self, lease_seconds: float) -> None:
        self._guests: dict[int, _Guest] = {}
        self._term = lease_seconds
        self._answered = self._since = time.monotonic()
        threading.Thread(target=self._expire, daemon=True).start()

    def renew(self) -> list[int]:
        """Gives the workers that have died.

        The lease runs from the last answer that the registry is known to have had. So the registry
        knows when it is over, however long a renewal was under way.
        """
        self._since, self._answered = self._answered, time.monotonic()
        guests = list(self._guests.items())
        return [pid for pid, guest in guests if not guest.worker.is_alive]

    def start(self, preload: tuple[str, ...], gpu: int | None) -> int:
        worker = Worker(preload, {"CUDA_VISIBLE_DEVICES": _device(gpu)})
        self._guests[worker.pid] = _Guest(worker)
        return worker.pid

    def begin(self, pid: int, offer: bytes) -> bytes:
        with self._using(pid) as guest:
            guest.seal = Seal()
            guest.seal.accept(offer)
            return guest.seal.offer

    def send(self, pid: int, task: bytes) -> None:
        with self._using(pid) as guest:
            assert guest.seal
            guest.worker.connection.send_bytes(guest.seal.open(task))

    def receive(self, pid: int, stop: bool) -> bytes | None:
        """The worker's next message, if one comes soon."""
        with self._using(pid) as guest:
            assert guest.seal
            if stop:
                guest.worker.send(Stop())
            if guest.worker.connection.poll(POLL_SECONDS):
                return guest.seal.close(guest.worker.connection.recv_bytes())
            return None

    def end(self, pid: int) -> None:
        with self._using(pid) as guest:
            guest.seal = None

    def kill(self, pid: int) -> None:
        """When it returns, the process is gone."""
        if guest := self._guests.get(pid):
            guest.worker.process.kill()
            with guest.lock:
                if self._guests.pop(pid, None):
                    guest.worker.kill()

    @contextmanager
    def _using(self, pid: int) -> Iterator[_Guest]:
        with suppress(KeyError, EOFError, OSError), (guest := self._guests[pid]).lock:
            yield guest
            return
        raise WorkerLostError

    def _expire(self) -> None:
        while (left := self._since + self._term - time.monotonic()) > 0:
            time.sleep(left)
        for guest in list(self._guests.values()):
            guest.worker.process.kill()
        os._exit(0)


def _device(gpu: int | None) -> str:
    """Ray counts only the GPUs that its node was started with."""
    if gpu is None:
        return ""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[gpu] if visible else str(gpu)
