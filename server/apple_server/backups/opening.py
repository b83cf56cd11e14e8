"""Opening a registry, which is never served while it is behind its journal."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlmodel import Session, select

from apple_server.backups.actions import Replay
from apple_server.backups.catching_up import catch_up
from apple_server.backups.journaling import BehindJournalError, Journaling, is_logged, last_entry
from apple_server.errors import StoreError
from apple_server.settings import Settings
from apple_server.storage.journal import Journal, create_journal
from apple_server.storage.places import DATABASE
from apple_server.storage.store import Store
from apple_server.storage.tables import Blob

UNFINISHED = "restoring"
"""A file in the shared folder, from a restore's start to its end."""


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    _require_whole(settings)
    store = Store(settings)
    with closing(store.db):
        journaling = Journaling(Journal(settings.journal, store.pseudonyms))
        store.db.around_commit = journaling.around_commit
        with store.db.read() as session:
            if not (settings.database_url or last_entry(session)):
                create_journal(settings.journal)
        try:
            journaling.level(store.db)
        except BehindJournalError:
            with store.db.write() as session:
                _catch_up(store, session, journaling.journal)
        yield store


def _require_whole(settings: Settings) -> None:
    home, journal = settings.home, settings.journal
    try:
        unfinished = (settings.shared / UNFINISHED).exists()
        orphaned = journal.is_file() and journal.stat().st_size and not (home / DATABASE).exists()
    except OSError:
        return  # whoever opens that path says what is wrong with it
    if unfinished:
        raise StoreError(
            f"A restore into {home} has not ended. If it was cut short, run `apple restore` again."
        )
    if orphaned and not settings.database_url:
        raise StoreError(
            f"{journal} is the journal of a registry whose database is not in {home}. Put that "
            "database back, run `apple restore`, or set APPLE_JOURNAL to another file."
        )


def _catch_up(store: Store, session: Session, journal: Journal) -> None:
    with journal.end() as end:
        if end.last and is_logged(session, end.last):
            return  # another process came first
    # Otherwise it names rows that are destroyed, or no forget could find the ones that are there.
    blobs = dict(session.exec(select(Blob.id, Blob.doomed)).all())
    live, settled = {one for one, doomed in blobs.items() if not doomed}, set(store.keys.settled())
    keyed = settled.union(store.keys.pending())
    if not (settled <= blobs.keys() and live <= keyed and all(map(store.blobs.has, live))):
        raise StoreError(
            f"{store.db.place} is older than its journal, {journal.path}, and than its blobs and "
            "keys. Put the newest database back, or `apple restore` a backup into an empty home."
        )
    catch_up(Replay(session, store.pseudonyms), journal, None)
