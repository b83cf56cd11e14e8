"""From a backup and a journal to a registry, or to nothing."""

import json
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing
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
from apple_server.backups.parts import Kind, Part, unpack
from apple_server.backups.room import NAME_THE_JOURNAL, all_or_nothing
from apple_server.backups.tables import Backup
from apple_server.backups.transfer import fill_postgres, in_memory, upgraded
from apple_server.errors import StoreError
from apple_server.settings import Settings
from apple_server.storage.blobs import Sealed
from apple_server.storage.database import connect
from apple_server.storage.journal import Journal, create_journal
from apple_server.storage.keys import Keys
from apple_server.storage.places import DATABASE, blobs_of, open_postgres
from apple_server.storage.store import Store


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
            with all_or_nothing(settings, source):
                backup = _unpack(settings, unpack(chunks))
                return _bring_up_to_date(settings, backup, source)
    except OSError as error:
        where = error.filename or settings.home
        raise AppleError(f"{where}: {error.strerror}. Nothing was restored.") from None
    except (sqlite3.OperationalError, OperationalError) as error:
        cause = getattr(error, "orig", error)
        raise AppleError(f"{settings.home}: {cause}. Nothing was restored.") from None


def _unpack(settings: Settings, parts: Iterable[Part]) -> Backup:
    blobs, keys = blobs_of(settings), Keys(settings.keys)
    if not blobs.bucket:
        blobs.folder.mkdir()
    keyless, own_row = set(), b""
    url = settings.database_url
    with closing(in_memory() if url else connect(settings.home / DATABASE)) as database:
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
        if url:
            postgres = open_postgres(url.get_secret_value(), keys, lambda: None)
            with closing(postgres), upgraded(database) as source, postgres.write() as session:
                postgres.veil_anew(session)
                fill_postgres(source, session)
    blobs.delete_all(keyless)
    return Backup.model_validate(json.loads(own_row))


def _bring_up_to_date(settings: Settings, backup: Backup, source: Path | None) -> api.Restored:
    store = Store(settings)
    with closing(store.db):
        store.purge()
        journaling = Journaling(Journal(settings.journal, store.pseudonyms))
        create_journal(settings.journal)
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
