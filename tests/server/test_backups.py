import io
import os
import sqlite3
import tracemalloc
from contextlib import closing

import pytest

from apple.api.backups import NewBackup
from apple_clients import Client
from apple_clients.errors import ApiError
from apple_server.backups import cipher
from apple_server.backups.dump import dump, load
from apple_server.backups.making import make_backup
from apple_server.backups.opening import open_store
from apple_server.settings import load_settings
from apple_server.storage.tables import Dataset, Model, Source
from tests.support import patients
from tests.support.backups import PASSPHRASE, quick_backups
from tests.support.registry import eventually
from tests.support.residue import places_of

ROWS = patients.visits(12)
PERSON = ROWS[0].but(source="clinic-Zq7", visit="v", patient="person", ward="planted-Zq7")


@pytest.fixture(autouse=True)
def quick(crew, monkeypatch):
    monkeypatch.setattr(cipher, "CHUNK_BYTES", 64)
    with quick_backups(crew):
        yield


def decrypted(pieces):
    file = io.BytesIO(b"".join(pieces))
    file.name = "backup"
    return b"".join(cipher.decrypt(file, PASSPHRASE))


@pytest.mark.parametrize("size", [0, 63, 64, 65, 192])
def test_no_chunk_can_be_dropped_moved_or_added(size):
    content = os.urandom(size)
    header, *chunks = cipher.encrypt([content[:5], content[5:]], PASSPHRASE)
    assert decrypted([header, *chunks]) == content
    spoilt = [
        chunks[:-1],
        chunks[1:],
        [*chunks, chunks[0]],
        [*chunks[1:2], *chunks[:1], *chunks[2:]],
    ]
    for others in (others for others in spoilt if others != chunks):
        with pytest.raises(cipher.UnreadableBackupError, match="damaged or cut short"):
            decrypted([header, *others])


@pytest.fixture
def store(tmp_path):
    with open_store(load_settings(tmp_path / "home")) as opened:
        yield opened


def test_every_row_and_counter_comes_back_as_it_was(store):
    def tables(database):
        listed = database.execute("SELECT type, name, sql FROM sqlite_master").fetchall()
        return {
            (name, sql): kind == "table" and database.execute(f'SELECT * FROM "{name}"').fetchall()
            for kind, name, sql in listed
        }

    with store.db.write() as session:
        session.add(Dataset(id=1, name="visits"))
        session.flush()
        session.add(Model(name="risk", dataset_id=1, alert_margin=0.1 + 0.2))
        session.add(Source(id=1, dataset_id=1, name="a\0'\"\n\U0001f34f", label="007"))
        session.add(gone := Source(id=9, dataset_id=1, name="gone", label="public"))
        session.flush()
        session.delete(gone)
    with closing(sqlite3.connect(":memory:")) as copy, store.db.read() as session:
        for part in dump(session):
            load(copy, part)
        assert tables(copy) == tables(session.connection().connection.driver_connection)


def test_a_backup_is_never_held_in_memory(store, monkeypatch):
    monkeypatch.setattr(cipher, "CHUNK_BYTES", 1 << 18)
    with store.db.write() as session:
        store.keep(session, [store.blobs.seal(bytes(1 << 20), "writer") for _ in range(32)])
    new = NewBackup(name="large", passphrase=PASSPHRASE)
    tracemalloc.start()
    size = sum(map(len, make_backup(store, store.home / "journal", "admin", new)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 << 20 < 32 << 20 < size


@pytest.mark.parametrize("too_late", [False, True])
def test_a_forget_overtakes_a_backup_that_is_under_way(registry, tmp_path, too_late):
    for rows in (ROWS[:6], [*ROWS[6:], PERSON]):
        registry.add_visits(rows)
    settings, new = load_settings(registry.home), NewBackup(name="slow", passphrase=PASSPHRASE)
    with (
        open_store(settings) as store,
        closing(make_backup(store, settings.journal, "admin", new)) as stream,
    ):
        pieces = [next(stream), next(stream)]
        while too_late and not list((registry.home / "uploads").iterdir()):
            pieces.append(next(stream))
        erasure = registry.forget("visits", subjects=[PERSON.patient, ROWS[0].patient])
        assert not places_of("Zq7", registry.home)
        (tmp_path / "backup").write_bytes(b"".join([*pieces, *stream]))
    assert not list((registry.home / "uploads").iterdir())
    assert b"Zq7" not in (tmp_path / "backup").read_bytes()

    home = tmp_path / "restored"
    Client.restore(tmp_path / "backup", PASSPHRASE, home=home, without_journal=True)
    assert bool(places_of(PERSON.ward, home)) == too_late
    assert bool(registry.copies(erasure.id).backups) == too_late


def test_a_backup_is_named_for_the_data_that_it_holds_until_it_is_destroyed(registry, tmp_path):
    def named(*subjects):
        erasure = registry.forget("visits", subjects=subjects)
        return [backup.name for backup in registry.copies(erasure.id).backups]

    rows = [ROWS[0].but(visit=name, patient=name) for name in "abcde"]
    registry.add_visits(rows[:3])
    monday = registry.backup(tmp_path / "monday", PASSPHRASE)
    registry.add_visits(rows[3:])
    registry.backup(tmp_path / "file", PASSPHRASE, name="tuesday")
    assert named("a") == ["monday", "tuesday"]
    assert named("d") == ["tuesday"]
    assert named("unknown") == []

    registry.add_visits([rows[1].but(age=1)], replace=True)
    assert named("b") == ["monday", "tuesday"]
    assert registry.mark_backup_destroyed(monday.id).destroyed_at
    assert named("c") == ["tuesday"]
    with pytest.raises(ApiError, match="no backup 3"):
        registry.mark_backup_destroyed(3)


def test_a_backup_that_could_not_be_restored_is_not_made(registry, tmp_path):
    registry.add_visits(ROWS)
    registry.create_token("ci", "reader")
    with pytest.raises(ApiError, match=r"passphrase.*at least 8"):
        registry.backup(tmp_path / "backup", "short")
    next((registry.home / "blobs").glob("*/*")).unlink()
    with pytest.raises(ApiError, match="no backup would be whole"):
        registry.backup(tmp_path / "backup", PASSPHRASE)
    journal = registry.home / "journal"
    journal.write_bytes(journal.read_bytes().replace(b"visits", b"visitz", 1))
    with pytest.raises(ApiError, match="first line is damaged"):
        registry.backup(tmp_path / "backup", PASSPHRASE)
    assert not (tmp_path / "backup").exists()
    assert not list(registry.backups())


@pytest.mark.parametrize("how", ["expiry", "sources", "records", "subjects"])
def test_a_backup_is_named_for_a_person_whose_records_went_earlier(registry, tmp_path, how):
    registry.add_visits([PERSON])
    registry.backup(tmp_path / "monday", PASSPHRASE)
    if how == "expiry":
        registry.change_source("visits", PERSON.source, expires_at="2020-01-01")
        eventually(lambda: list(registry.erasures()))
    else:
        ids = {"sources": PERSON.source, "records": PERSON.visit, "subjects": PERSON.patient}
        registry.forget("visits", **{how: ids[how]})
    copies = registry.copies(registry.forget("visits", subjects=PERSON.patient).id)
    assert ([one.name for one in copies.backups], copies.earlier_erasures) == (["monday"], [1])
