"""Telling every process of a registry to give up what was destroyed, and knowing when it has.

Each process that keeps anything holds a shared lock on the newest of a folder's numbered files. A
recall adds a file, and is answered once the older ones are free. A process moves its lock only
after it has looked through what it keeps, and one that dies loses its lock with its memory. So no
clock takes part, and a process that is merely slow is never taken for dead.
"""

import fcntl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO


@dataclass(frozen=True)
class Ticket:
    number: int
    file: BinaryIO


@dataclass(frozen=True)
class Recalls:
    folder: Path

    def take(self) -> Ticket:
        """Every later recall waits until its file is closed."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        while True:
            number = max(self._numbers(), default=0)
            ticket = Ticket(number, self._path(number).open("a+b"))
            try:
                fcntl.flock(ticket.file, fcntl.LOCK_SH)
                if not self.is_recalled(ticket):
                    return ticket
            except BaseException:
                ticket.file.close()
                raise
            ticket.file.close()  # that recall may have found the file free already

    def is_recalled(self, ticket: Ticket) -> bool:
        return max(self._numbers(), default=None) != ticket.number

    def issue(self) -> list[int]:
        """Gives the numbers to wait for."""
        if older := self._numbers():
            self._path(max(older) + 1).touch()
        return older

    def unanswered(self, numbers: Sequence[int]) -> list[int]:
        return [number for number in numbers if not self._retire(number)]

    def _retire(self, number: int) -> bool:
        with suppress(FileNotFoundError), self._path(number).open("r+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            self._path(number).unlink()
        return True

    def _numbers(self) -> list[int]:
        try:
            return [int(path.name) for path in self.folder.iterdir() if path.name.isdecimal()]
        except FileNotFoundError:
            return []

    def _path(self, number: int) -> Path:
        return self.folder / str(number)
