"""The database, the blobs and the keys, kept in step through crashes."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import TypeVar

from filelock import FileLock
from sqlmodel import Session, col, delete, func, insert, select, update

from apple_server.errors import StoreError
from apple_server.resident.holder import HOLDERS, Holder
from apple_server.settings import Settings
from apple_server.storage.blobs import BlobGoneError, Sealed, new_writer
from apple_server.storage.database import Database, batches
from apple_server.storage.journal import create_journal
from apple_server.storage.keys import Keys
from apple_server.storage.news import News
from apple_server.storage.places import DATABASE, blobs_of, open_postgres, require_own_blobs
from apple_server.storage.precedence import Precedence
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.storage.spool import Spool
from apple_server.storage.tables import Blob, Block, Erasure, Identity
from apple_server.storage.transactions import Transactions

ABANDONED_AFTER_SECONDS = 24 * 3600

Result = TypeVar("Result")

_KEEP = insert(Blob).values(doomed=False)
_ERASURE_PROGRESS = select(
    select(func.max(Erasure.id)).scalar_subquery(),
    select(func.count()).where(col(Block.tainted)).scalar_subquery(),
)


class Store:
    def __init__(self, settings: Settings) -> None:
        self.home = home = settings.home
        self.news = News()
        """Of the jobs and successors of this process, and on PostgreSQL of others' commits."""
        self.precedence = Precedence()
        self.holder = Holder(settings.shared / HOLDERS, settings.resident_mb << 20, self._lacking)
        self.db: Transactions
        self.blobs = blobs_of(settings)
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.blobs.bucket:
                self.blobs.folder.mkdir(exist_ok=True)
            # Two first starts must not both make the tables, or the secret.
            with FileLock(home / "opening.lock"), ExitStack() as undo:
                self.keys = Keys(settings.keys)
                self._open(settings, undo)
                undo.pop_all()
        except OSError as error:
            if error.errno is None:
                raise StoreError(f"{error.strerror}. Check APPLE_BLOB_URL and its keys.") from None
            raise StoreError(
                f"{error.filename or home} cannot hold a registry: {error.strerror}. "
                "Set APPLE_HOME to a folder that you can write to."
            ) from error

    def keep(self, session: Session, blobs: Sequence[Sealed]) -> None:
        """Makes blobs that a worker sealed part of the registry, if this transaction commits."""
        self.keys.put(blobs)
        if blobs:
            session.connection().execute(_KEEP, [{"id": sealed.id} for sealed in blobs])

    @staticmethod
    def doom(session: Session, blob_ids: Iterable[str | None]) -> None:
        """Once this transaction commits, the next `purge` destroys them."""
        for some in batches([blob_id for blob_id in blob_ids if blob_id]):
            session.exec(update(Blob).where(col(Blob.id).in_(some)).values(doomed=True))

    def sealed(self, blob_id: str | None) -> Sealed:
        if blob_id is None:
            raise StoreError("The registry lists a clean stage or slice with no bytes.")
        return self.keys.get(blob_id)

    def read_blobs(self, read: Callable[[Session], Result]) -> Result:
        """Reads again if a forget comes in between, so that nothing that it took out is seen.

        A job may also replace a block's blob, so one counts as lost when it is missed twice.
        """
        missed = None
        while True:
            with self.db.read() as session:
                before = self._erasure_progress(session)
                try:
                    outcome: Result | BlobGoneError = read(session)
                except BlobGoneError as error:
                    outcome = error
            with self.db.read() as session:
                if self._erasure_progress(session) != before:
                    continue
            if not isinstance(outcome, BlobGoneError):
                return outcome
            if str(outcome) == missed:
                raise outcome
            missed = str(outcome)

    def purge(self) -> None:
        """Destroys doomed blobs, and those whose transaction never committed."""
        # While this holds the one write transaction, no other can be about to commit a key.
        with self.db.write() as session:
            pending = self.keys.pending()
            gone = self._unknown(session, pending)
            for blob_id in set(pending) - gone:
                self.keys.settle(blob_id)
            gone.update(session.exec(select(Blob.id).where(Blob.doomed)))
            self.keys.destroy(gone)
            self.blobs.delete_all(gone)
            session.exec(delete(Blob).where(col(Blob.doomed)))

    def sweep(self, writer: str) -> None:
        """Deletes what a finished writer sealed and never committed. No key opens those."""
        self._delete_unknown(self.blobs.written_by(writer))

    def sweep_abandoned(self) -> None:
        """Frees the space of what a crash left. No key opens any of it."""
        long_ago = time.time() - ABANDONED_AFTER_SECONDS
        self._delete_unknown(self.blobs.written_before(long_ago))
        for spool in (self.home / "uploads").glob("*"):
            with suppress(FileNotFoundError):
                if spool.stat().st_mtime < long_ago:
                    spool.unlink()

    def new_spool(self) -> Spool:
        return Spool(self.home / "uploads" / new_writer())

    def _erasure_progress(self, session: Session) -> tuple[int | None, int]:
        """Changes when a forget is accepted, and when one swaps the blob of a block."""
        newest, tainted = session.connection().execute(_ERASURE_PROGRESS).one()
        return newest, tainted

    def _delete_unknown(self, blob_ids: list[str]) -> None:
        self.blobs.delete_all(self._lacking(blob_ids))

    def _lacking(self, blob_ids: Iterable[str]) -> set[str]:
        with self.db.read() as session:
            return self._unknown(session, list(blob_ids))

    def _unknown(self, session: Session, blob_ids: list[str]) -> set[str]:
        unknown = set(blob_ids)
        for some in batches(blob_ids):
            unknown -= set(session.exec(select(Blob.id).where(col(Blob.id).in_(some))))
        return unknown

    def _open(self, settings: Settings, undo: ExitStack) -> None:
        if url := settings.database_url:
            self.db = shared = open_postgres(url.get_secret_value(), self.keys, self.news.ring)
        else:
            self.db = Database(self.home / DATABASE)
        undo.callback(self.db.close)
        with self.db.read() as session:
            if self._recognise(settings, session):
                return
        with self.db.write() as session:
            if self._recognise(settings, session):  # another machine came first
                return
            self._require_unused(settings)
            self.pseudonyms = Pseudonyms(self.keys.secret() or self.keys.make_secret())
            seal = self.pseudonyms.of("registry", "")
            require_own_blobs(settings, session, self.blobs, seal, is_new=True)
            session.add(Identity(seal=seal))
            if url:
                # Only here, so that a machine that does not share the journal finds none.
                create_journal(settings.journal)
                shared.veil_anew(session)

    def _recognise(self, settings: Settings, session: Session) -> bool:
        """Under another secret no forget would match, and a sweep would delete what is live."""
        if not (identity := session.exec(select(Identity)).first()):
            return False
        secret = self.keys.secret()
        if not (secret and Pseudonyms(secret).of("registry", "") == identity.seal):
            raise StoreError(
                f"{self.keys.folder} does not hold the keys of {self.db.place}. "
                "Put that registry's key store there, or name it in APPLE_KEYS."
            )
        self.pseudonyms = Pseudonyms(secret)
        require_own_blobs(settings, session, self.blobs, identity.seal, is_new=False)
        return True

    def _require_unused(self, settings: Settings) -> None:
        if self.keys.in_use():
            raise StoreError(
                f"{self.keys.folder} holds the keys of a registry whose database is not at "
                f"{self.db.place}. Put that database back, or use another folder."
            )
        if settings.database_url and settings.journal.is_file() and settings.journal.stat().st_size:
            raise StoreError(
                f"{settings.journal} is the journal of a registry whose database is not at "
                f"{self.db.place}. `apple backup` and `apple restore` move a registry there."
            )
