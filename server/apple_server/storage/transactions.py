"""What the registry asks of a database, whichever it is."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from sqlalchemy import Engine
from sqlmodel import Session

from apple_server.storage.session import KeyedSession

PATIENCE_SECONDS = 300


class Transactions(ABC):
    _reader: Engine
    _writer: Engine

    def __init__(self, place: str) -> None:
        self.place = place
        """For messages. It holds no password."""
        self.changed = threading.Event()
        """Set by each commit of this process, and on PostgreSQL by those of others too."""
        self.around_commit: Callable[[Session], AbstractContextManager[object]] = nullcontext
        """What it raises before the commit undoes the transaction."""
        self.before_commit: Callable[[Session], None] = lambda _: None
        """May add to the transaction."""
        self._writing, self._rewriting = threading.Lock(), threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent snapshot. Keep it short: an erasure waits for it to end."""
        with self._session(self._reader) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """All or nothing, and one at a time across all processes."""
        with self._writing, self._session(self._writer) as session:
            session.connection()
            yield session
            self.before_commit(session)
            with self.around_commit(session):
                session.commit()
            self.changed.set()

    @abstractmethod
    def scrub(self) -> None:
        """Ends the names and figures that deletes and updates have left behind.

        It returns once each reader that could see them has ended.
        """

    def rewriting(self) -> AbstractContextManager[object]:
        """Held around a `vacuum` and the choice to do one, so that it is not done many times."""
        return self._rewriting

    @abstractmethod
    def vacuum(self) -> None:
        """Rewrites the tables, so that their files hold no deleted row."""

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()

    def _session(self, engine: Engine) -> Session:
        return KeyedSession(engine, expire_on_commit=False)
