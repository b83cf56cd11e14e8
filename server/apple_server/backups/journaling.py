"""Keeping the journal level with the audit log."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sqlalchemy import bindparam
from sqlmodel import Session, func, select

from apple_server.backups.facts import events_after
from apple_server.errors import StoreError
from apple_server.storage.journal import DamagedJournalError, End, Event, Journal
from apple_server.storage.tables import Entry
from apple_server.storage.transactions import Transactions

EVENTS_IN_A_LINE = 1000
START_ANEW = (
    "Set APPLE_JOURNAL to this registry's journal, which all its machines share. If that is lost "
    "and the database is the newest, put an empty file in its place, and it is written anew."
)

_LAST = select(func.max(Entry.number))
_HASH = select(Entry.hash).where(Entry.number == bindparam("number"))


class BehindJournalError(StoreError):
    """The journal tells of something that the database does not have."""


class Journaling:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._through = 0
        """The last entry that this process knows to be in the journal."""

    def level(self, db: Transactions) -> None:
        """For a start. It writes what the journal lacks."""
        # No entry can commit while the journal is locked, so the snapshot must come second.
        with self._end() as end, db.read() as session:
            self._through = self._settle(session, end)
            while events := events_after(session, self._through, EVENTS_IN_A_LINE):
                end.begin(events)
                end.finish()
                self._through = events[-1].number

    def check(self) -> None:
        """Reads all of it, where a start reads only the end."""
        with self._explained():
            for _ in self.journal.events():
                pass

    @contextmanager
    def around_commit(self, session: Session) -> Iterator[None]:
        newest = last_entry(session)
        with ExitStack() as stack:
            if newest != self._through:
                end = stack.enter_context(self._end())
                if events := events_after(session, self._settle(session, end)):
                    stack.enter_context(end.writing(events))
            yield
        self._through = newest

    def _settle(self, session: Session, end: End) -> int:
        """Decides on a line that a crash left. Gives the number of the journal's last event."""
        if end.doubtful and is_logged(session, end.doubtful):
            end.finish()
        if end.last and not is_logged(session, end.last):
            raise BehindJournalError(
                f"The database is behind its journal, {self.journal.path}: an older copy has "
                "taken its place, or another registry writes to that journal. Start APPLE again."
            )
        end.retract()
        return end.last.number if end.last else 0

    @contextmanager
    def _end(self) -> Iterator[End]:
        with ExitStack() as stack:
            with self._explained():
                end = stack.enter_context(self.journal.end())
            yield end

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DamagedJournalError as error:
            raise StoreError(f"{error} {START_ANEW}") from None
        except OSError as error:
            cause = f"The journal {self.journal.path} cannot be opened: {error.strerror}."
            raise StoreError(f"{cause} {START_ANEW}") from None


def last_entry(session: Session) -> int:
    session.flush()
    return session.connection().scalar(_LAST) or 0


def is_logged(session: Session, event: Event) -> bool:
    stored = session.connection().scalar(_HASH, {"number": event.number})
    return stored == bytes.fromhex(event.hash)
