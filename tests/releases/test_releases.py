"""Every later release opens each stored one, and forgets from it.

No bits are compared with new training, so this holds on any processor.
"""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from sqlalchemy.exc import StatementError
from sqlmodel import select

from apple.models.architecture import ARCHITECTURES
from apple.proof.envelopes import verify_receipt
from apple_clients import Client
from apple_server.serving import embedded
from apple_server.settings import load_settings
from apple_server.storage.store import Store
from apple_server.storage.tables import STAGE_KINDS, Stage
from tests.releases.stored import ARCHIVES, answers, crew_beside
from tests.support.backups import quick_backups
from tests.support.registry import Registry
from tests.support.residue import open_blobs, places_of

REMEDY = "Add it to tests/releases/contents.py, and run `make stored-release NAME=...`."


def unpack(archive, folder):
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    return folder


def column(home, statement):
    with closing(sqlite3.connect(home / "registry.db")) as database:
        return {value for (value,) in database.execute(statement)}


def test_each_kind_of_stage_and_each_architecture_is_in_a_stored_release(tmp_path):
    kinds, architectures = set(), set()
    for archive in ARCHIVES:
        home = unpack(archive, tmp_path / archive.name) / "home"
        kinds |= column(home, "SELECT kind FROM stage WHERE state = 'clean'")
        architectures |= column(home, "SELECT json_extract(recipe, '$.arch') FROM version")
    assert not set(STAGE_KINDS) - kinds, REMEDY
    assert not set(ARCHITECTURES) - architectures, REMEDY


def test_a_kind_of_stage_that_is_not_listed_cannot_be_stored(tmp_path):
    store = Store(load_settings(unpack(ARCHIVES[0], tmp_path) / "home"))
    with closing(store.db), pytest.raises(StatementError), store.db.write() as session:
        session.exec(select(Stage)).first().kind = "unlisted"


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.name)
def release(request, tmp_path_factory):
    folder = unpack(request.param, tmp_path_factory.mktemp("release"))
    facts = json.loads((folder / "facts.json").read_text())
    with crew_beside(folder) as crew:
        yield SimpleNamespace(folder=folder, crew=crew, **facts)


@contextmanager
def opened(release, home):
    with embedded(home, release.crew) as server, Registry(server, home.parent) as registry:
        yield registry


def is_as_it_was(registry, release):
    assert registry.http("GET", "/models", release.token).status_code == 200
    assert verify_receipt(registry.receipt(1), release.key).receipt
    log = registry.verify_log(release.receipt, key=release.key)
    assert log.ok
    assert log.anchored
    for name, then in release.models.items():
        assert registry.version(name).digest == then["digest"], name
        question = then["question"] and release.folder / then["question"]
        assert answers(registry, name, question) == pytest.approx(then["answers"], abs=1e-3), name


@pytest.mark.long
def test_it_opens_as_it_was_and_forgets_without_residue(release, tmp_path):
    home = shutil.copytree(release.folder / "home", tmp_path / "home")
    with opened(release, home) as registry:
        is_as_it_was(registry, release)
        assert all(places_of(text, home) for text in release.planted)
        live = "SELECT id, kind, blob_id, sums_id, digest FROM stage WHERE state = 'clean'"
        before, blobs = set(registry.execute(live)), open_blobs(home)
        copied = shutil.copytree(home / "blobs", tmp_path / "snapshot")

        erasure = registry.forget(all_datasets=True, sources=[release.gone])
        assert erasure.status == "done"
        destroyed = before - set(registry.execute(live))
        assert {kind for _, kind, *_ in destroyed} == {kind for _, kind, *_ in before}
        gone = {blob for _, _, *own, _ in destroyed for blob in own if blob}
        assert gone <= blobs.keys()
        assert not gone & (open_blobs(home).keys() | open_blobs(home, copied).keys())
        for text in (release.gone, *release.planted):
            assert not places_of(text, home)
            assert not places_of(text, home, copied)

        for name, then in release.models.items():
            assert registry.version(name).digest not in (None, then["digest"]), name
            assert not places_of(then["digest"], home), name
            assert answers(registry, name, then["question"] and release.folder / then["question"])
        assert verify_receipt(registry.receipt(erasure.id), release.key).receipt
        assert registry.verify_log(release.receipt, key=release.key).ok


@pytest.mark.long
def test_its_backup_is_restored(release, tmp_path):
    home, journal = tmp_path / "home", shutil.copy(release.folder / "home" / "journal", tmp_path)
    with quick_backups(release.crew):
        Client.restore(release.folder / "backup", release.passphrase, home=home, journal=journal)
    with opened(release, home) as registry:
        is_as_it_was(registry, release)
