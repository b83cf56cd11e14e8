"""The journal: a file, kept apart from the database, that says what each transaction did.

A line is an HMAC and a JSON document. It is made durable before its transaction commits, and gets
its newline afterwards, so only the last line can be one whose transaction never did.
"""

import fcntl
import hmac
import mmap
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel

from apple_server.errors import StoreError
from apple_server.storage.files import sync_folder, write_durably
from apple_server.storage.pseudonyms import Pseudonyms

_START_OF_A_LINE = re.compile(rb"[0-9a-f]{64} |[0-9a-f]{0,64}\0*\Z|\0{64}")
"""As much of one as a crash may leave."""


class Event(BaseModel):
    """An entry of the audit log, and what else it takes to do it again."""

    number: int
    body: str
    hash: str
    facts: dict[str, Any]


class Line(BaseModel):
    after: str | None
    """The hash of the event before its first, so that no line can be dropped or moved."""
    events: list[Event]


class DamagedJournalError(StoreError):
    pass


@dataclass(frozen=True)
class Journal:
    path: Path
    pseudonyms: Pseudonyms

    def events(self) -> Iterator[Event]:
        """From the first. A whole last line counts with no newline: it may have committed."""
        last = None
        with self.path.open("rb") as file:
            for position, text in enumerate(file, 1):
                line = self.parse(text.removesuffix(b"\n"))
                if line is None and not text.endswith(b"\n"):
                    return
                if line is None and position == 1:
                    raise DamagedJournalError(
                        f"{self.path} is another registry's journal, or its first line is damaged."
                    )
                if line is None or line.after != last:
                    raise DamagedJournalError(
                        f"The journal {self.path} was changed or damaged at line {position:,}."
                    )
                yield from line.events
                last = line.events[-1].hash

    @contextmanager
    def end(self) -> Iterator["End"]:
        """One holder at a time, across all processes."""
        with self.path.open("r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield End(self, file)

    def parse(self, text: bytes) -> Line | None:
        seal, _, document = text.partition(b" ")
        genuine = hmac.compare_digest(seal, self._seal(document))
        return Line.model_validate_json(document) if genuine else None

    def text(self, line: Line) -> bytes:
        document = line.model_dump_json().encode()
        return self._seal(document) + b" " + document

    def _seal(self, document: bytes) -> bytes:
        return self.pseudonyms.key("journal", document).hex().encode()


class End:
    """The end of a journal, while it is locked."""

    def __init__(self, journal: Journal, file: BinaryIO) -> None:
        self._journal, self._file = journal, file
        self._finished, finished, unfinished = _last_lines(file)
        line = journal.parse(finished)
        # Some other file, named by mistake, must not be cut off as a torn first line.
        if not (line if self._finished else _START_OF_A_LINE.match(unfinished)):
            raise DamagedJournalError(
                f"{journal.path} is another registry's journal, or its last line is damaged."
            )
        self.last = line.events[-1] if line else None
        """The last event that is known to have committed."""
        line = journal.parse(unfinished)
        self.doubtful = line.events[-1] if line else None
        """The last event of a line that has no newline."""
        self._length = self._finished + len(unfinished)

    def begin(self, events: Sequence[Event]) -> None:
        line = Line(after=self.last.hash if self.last else None, events=list(events))
        text = memoryview(self._journal.text(line))
        self.doubtful, self._length = events[-1], self._finished + len(text)
        self._file.seek(self._finished)
        while text:
            text = text[self._file.write(text) :]
        os.fsync(self._file.fileno())

    def finish(self) -> None:
        os.pwrite(self._file.fileno(), b"\n", self._length)
        self._finished = self._length = self._length + 1
        self.last, self.doubtful = self.doubtful, None

    def retract(self) -> None:
        if self._length > self._finished:
            self._file.truncate(self._finished)
            os.fsync(self._file.fileno())
        self._length, self.doubtful = self._finished, None

    @contextmanager
    def writing(self, events: Sequence[Event]) -> Iterator[None]:
        """Around a commit. What a failing disk leaves undone here, the next writer settles."""
        try:
            self.begin(events)
            yield
        except Exception:
            with suppress(OSError):
                self.retract()
            raise
        with suppress(OSError):
            self.finish()


def create_journal(path: Path) -> None:
    """An empty one, unless there is one."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_durably(path, b"")
        sync_folder(path.parent)
    except OSError as error:
        if not path.is_file():
            raise StoreError(
                f"The journal {path} cannot be made: {error.strerror}. "
                "Set APPLE_JOURNAL to a file that you can write to."
            ) from None


def _last_lines(file: BinaryIO) -> tuple[int, bytes, bytes]:
    """Where the finished lines end, the last of them, and what follows it."""
    if not os.fstat(file.fileno()).st_size:
        return 0, b"", b""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        end = content.rfind(b"\n")
        finished = content[content.rfind(b"\n", 0, end) + 1 : end] if end >= 0 else b""
        return end + 1, finished, content[end + 1 :]
