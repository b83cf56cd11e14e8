import shutil
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import OperationalError

from apple_server.errors import StoreError
from apple_server.settings import load_settings
from apple_server.storage.blobs import BlobGoneError
from apple_server.storage.database import Database
from apple_server.storage.store import Store
from apple_server.storage.tables import Table


@pytest.fixture
def store(tmp_path):
    opened = Store(load_settings(tmp_path / "home"))
    yield opened
    opened.db.close()


def tables_in(path):
    with closing(sqlite3.connect(path)) as database:
        return [name for (name,) in database.execute("SELECT name FROM sqlite_schema")]


def test_the_migrations_make_exactly_the_tables_that_the_code_uses(store):
    with store.db.read() as session:
        assert not compare_metadata(
            MigrationContext.configure(session.connection()), Table.metadata
        )


def test_an_upgrade_that_fails_changes_nothing(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("CREATE TABLE stage (in_the_way)")
    with pytest.raises((StoreError, OperationalError), match="stage already exists"):
        Database(tmp_path / "db")
    assert tables_in(tmp_path / "db") == ["stage"]


def test_a_store_of_a_newer_release_is_refused_by_name(store):
    with closing(sqlite3.connect(store.db.path)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match=r"newer release.*9999"):
        Database(store.db.path)


def test_a_database_is_never_opened_with_other_keys(store, tmp_path):
    shutil.rmtree(store.keys.folder)
    with pytest.raises(StoreError, match="does not hold the keys"):
        Store(load_settings(store.home))


def test_keys_are_never_swept_for_want_of_their_database(store):
    with store.db.write() as session:
        store.keep(session, [store.blobs.seal(b"rows", "writer")])
    store.db.close()
    store.db.path.unlink()
    with pytest.raises(StoreError, match="Put that database back"):
        Store(load_settings(store.home))


def test_a_key_whose_transaction_failed_is_destroyed(store):
    kept, lost = (store.blobs.seal(b"rows", "writer") for _ in range(2))
    with store.db.write() as session:
        store.keep(session, [kept])
    with store.db.write() as session:
        store.keep(session, [lost])
        session.rollback()
    store.purge()
    assert store.blobs.open(store.sealed(kept.id)) == b"rows"
    with pytest.raises(BlobGoneError):
        store.sealed(lost.id)


def test_a_destroyed_key_is_overwritten_and_not_only_unlinked(store, tmp_path):
    blob = store.blobs.seal(b"rows", "writer")
    store.keys.put([blob])
    (tmp_path / "same-bytes").hardlink_to(next(store.keys.folder.rglob(blob.id)))
    store.keys.destroy([blob.id])
    assert (tmp_path / "same-bytes").read_bytes() == bytes(32)


def test_another_home_does_not_get_the_usual_ones_keys(monkeypatch, tmp_path):
    monkeypatch.setenv("APPLE_HOME", str(tmp_path / "usual"))
    monkeypatch.setenv("APPLE_KEYS", str(tmp_path / "vault"))
    assert load_settings().keys == load_settings(tmp_path / "usual").keys == tmp_path / "vault"
    assert load_settings(tmp_path / "other").keys == tmp_path / "other" / "keys"
