"""From a backup and a journal to a registry, or to nothing."""

import fcntl
import json
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy.exc import OperationalError

from apple.api import backups as api
from apple.errors import AppleError
from apple_server.backups.actions import Replay
from apple_server.backups.catching_up import catch_up
from apple_server.backups.cipher import decrypt
from apple_server.backups.dump import load
from apple_server.backups.inventory import describe_backup
from apple_server.backups.journaling import Journaling
from apple_server.backups.opening import UNFINISHED
from apple_server.backups.parts import Kind, Part, unpack
from apple_server.backups.tables import Backup
from apple_server.errors import StoreError
from apple_server.settings import Settings
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.storage.database import connect
from apple_server.storage.files import sync_folder
from apple_server.storage.journal import Journal
from apple_server.storage.keys import Keys
from apple_server.storage.store import BLOBS, DATABASE, Store

NAME_THE_JOURNAL = (
    "Name this registry's newest journal with --journal or APPLE_JOURNAL. If it is lost, "
    "--without-journal restores anyway: all that was forgotten since the backup comes back, "
    "revoked tokens work again, and version numbers are given out again."
)


def restore(
    settings: Settings, file: Path, passphrase: str, journal: Path | None, without_journal: bool
) -> api.Restored:
    """Its erasures are then accepted, and wait for a runner."""
    if journal and without_journal:
        raise AppleError("Give --journal or --without-journal, not both.")
    source = None if without_journal else (journal or settings.journal).expanduser().resolve()
    try:
        with file.expanduser().open("rb") as opened:
            chunks = decrypt(opened, passphrase)
            with _all_or_nothing(settings, source):
                backup = _unpack(settings, unpack(chunks))
                return _bring_up_to_date(settings, backup, source)
    except OSError as error:
        where = error.filename or settings.home
        raise AppleError(f"{where}: {error.strerror}. Nothing was restored.") from None
    except (sqlite3.OperationalError, OperationalError) as error:
        cause = getattr(error, "orig", error)
        raise AppleError(f"{settings.home}: {cause}. Nothing was restored.") from None


@contextmanager
def _all_or_nothing(settings: Settings, source: Path | None) -> Iterator[None]:
    """In place, since the key store may be on another disk. No start passes the marker."""
    marker = settings.home / UNFINISHED
    if not marker.exists():
        _require_room(settings, source)
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with marker.open("a+b", buffering=0) as held:
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(f"Another restore into {settings.home} is under way.") from None
        # It lists what lies outside the home, so that a second try removes only the first's work.
        _undo(settings, marker)
        try:
            _require_room(settings, source)
            made = (
                [settings.keys] if source == settings.journal else [settings.keys, settings.journal]
            )
            held.write(b"\0".join(map(bytes, made)))
            os.fsync(held.fileno())
            sync_folder(settings.home)
            yield
        except BaseException:
            _undo(settings, marker)
            marker.unlink()
            raise
        marker.unlink()
        sync_folder(settings.home)


def _require_room(settings: Settings, source: Path | None) -> None:
    expected = [settings.keys, settings.journal, source or settings.journal]
    for folder in (settings.home, settings.keys):
        for path in folder.iterdir() if folder.exists() else ():
            leads_there = any(one.is_relative_to(path.resolve()) for one in expected)
            if not leads_there and path.name not in (UNFINISHED, "lost+found"):
                variable = "APPLE_HOME" if folder == settings.home else "APPLE_KEYS"
                raise StoreError(
                    f"{folder} is not empty, and a restore replaces nothing. "
                    f"Set {variable} to an empty folder."
                )
    if source and not source.is_file():
        raise StoreError(f"There is no journal at {source}. {NAME_THE_JOURNAL}")
    if source != settings.journal and settings.journal.exists():
        raise StoreError(
            f"The restored registry would keep its journal at {settings.journal}, where there is "
            "one already. Move that away, or set APPLE_JOURNAL to another file."
        )


def _undo(settings: Settings, marker: Path) -> None:
    if not (listed := marker.read_bytes()):
        return
    keys, *journals = (Path(os.fsdecode(path)) for path in listed.split(b"\0"))
    if keys.is_dir():
        Keys(keys).destroy_all()
    shutil.rmtree(settings.home / BLOBS, ignore_errors=True)
    for path in (*journals, *settings.home.glob(f"{DATABASE}*"), settings.home / "opening.lock"):
        path.unlink(missing_ok=True)
    os.truncate(marker, 0)


def _unpack(settings: Settings, parts: Iterable[Part]) -> Backup:
    blobs, keys = Blobs(settings.home / BLOBS), Keys(settings.keys)
    blobs.folder.mkdir()
    keyless, own_row = set(), b""
    with closing(connect(settings.home / DATABASE)) as database:
        database.execute("PRAGMA foreign_keys = OFF")  # the tables come in no order
        database.execute("BEGIN")
        for part in parts:
            match part.kind:
                case Kind.BLOB:
                    blobs.put(part.name, part.content)
                    keyless.add(part.name)
                case Kind.KEY:
                    keys.put([Sealed(part.name, part.content)])
                    keyless.remove(part.name)
                case Kind.SECRET:
                    keys.put_secret(part.content)
                case Kind.BACKUP:
                    own_row = part.content
                case Kind.DEFINITION | Kind.ROWS:
                    load(database, part)
        database.execute("COMMIT")
    for blob_id in keyless:
        blobs.delete(blob_id)
    return Backup.model_validate(json.loads(own_row))


def _bring_up_to_date(settings: Settings, backup: Backup, source: Path | None) -> api.Restored:
    store = Store(settings)
    with closing(store.db):
        store.purge()
        journaling = Journaling(Journal(settings.journal, store.pseudonyms))
        journaling.create()
        if source and source != settings.journal:
            shutil.copyfile(source, settings.journal)
        store.db.around_commit = journaling.around_commit
        with store.db.write() as session:
            replay = Replay(session, store.pseudonyms)
            backup = session.merge(backup)
            try:
                catch_up(replay, Journal(source, store.pseudonyms) if source else None, backup.id)
            except StoreError as error:
                raise StoreError(f"{error} {NAME_THE_JOURNAL}") from None
            return api.Restored(
                home=settings.home,
                backup=describe_backup(session, backup),
                journal=source,
                erasures=replay.erasures,
                lost_records=+replay.lost_records,
                lost_versions=[f"{model}:{number}" for model, number in replay.lost_versions],
            )
