"""A consistent copy of a live registry, which keeps no forget waiting for a slow reader.

Blobs go first, still under their own keys and with no lock held. The database and the keys go last,
as they are at one moment. A blob that a forget destroys in between stays in the file with no key.
"""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from sqlmodel import Session, col, select

from apple.api.backups import NewBackup
from apple_server.backups.cipher import CHUNK_BYTES, encrypt
from apple_server.backups.dump import dump
from apple_server.backups.inventory import enter_backup
from apple_server.backups.journaling import Journaling
from apple_server.backups.parts import Kind, Part
from apple_server.backups.transfer import as_sqlite
from apple_server.errors import StoreError
from apple_server.storage.blobs import BlobGoneError
from apple_server.storage.journal import Journal
from apple_server.storage.store import Store
from apple_server.storage.tables import Blob


def make_backup(store: Store, journal: Path, actor: str, new: NewBackup) -> Generator[bytes]:
    """Refuses now what it can foresee: once the file is under way, it can only be cut off."""
    Journaling(Journal(journal, store.pseudonyms)).check()
    _require_blobs(store)
    return encrypt(_contents(store, actor, new.name), new.passphrase)


def _require_blobs(store: Store) -> None:
    with store.db.read() as session:
        absent = set(_live_blobs(session))
    absent.difference_update(store.blobs.sizes())
    with store.db.read() as session:  # anew, for those that were destroyed meanwhile
        if missing := absent.intersection(_live_blobs(session)):
            raise StoreError(
                f"Blob {min(missing)} is missing from {store.blobs.shelf}, so no backup would be "
                "whole. Put it back, or restore an earlier backup."
            )


def _contents(store: Store, actor: str, name: str) -> Generator[bytes]:
    with store.db.read() as session:
        blob_ids = _live_blobs(session)
    sent = set()
    for blob_id in blob_ids:
        with suppress(BlobGoneError):
            yield _blob(store, blob_id).pack()
            sent.add(blob_id)

    with closing(store.new_spool()) as spool:
        for part in _one_moment(store, actor, name, sent):
            spool.write(part.pack())
        with spool.end_file().open() as rest:
            while chunk := rest.read(CHUNK_BYTES):
                yield chunk


def _one_moment(store: Store, actor: str, name: str, sent: set[str]) -> Iterator[Part]:
    with ExitStack() as stack:
        # While this holds the one write transaction, no key or blob can be destroyed.
        with store.db.write() as session:
            snapshot = stack.enter_context(store.db.read())
            for blob_id in _live_blobs(snapshot):
                if blob_id not in sent:
                    yield _blob(store, blob_id)
                yield Part(Kind.KEY, blob_id, store.sealed(blob_id).key)
            backup = enter_backup(session, actor, name)
        yield Part(Kind.SECRET, "", store.pseudonyms.secret)
        yield Part(Kind.BACKUP, "", backup.model_dump_json().encode())
        yield from dump(stack.enter_context(as_sqlite(snapshot)))


def _live_blobs(session: Session) -> list[str]:
    return list(session.exec(select(Blob.id).where(~col(Blob.doomed))))


def _blob(store: Store, blob_id: str) -> Part:
    return Part(Kind.BLOB, blob_id, store.blobs.stored(blob_id))
