import json
import os
import shutil
from unittest import mock

import pytest
from sqlmodel import Session, select

from apple.api.tokens import NewToken
from apple_server.backups.opening import open_store
from apple_server.errors import StoreError
from apple_server.settings import load_settings
from apple_server.storage.journal import Journal
from apple_server.storage.tables import Token
from apple_server.tokens.service import issue, revoke


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    settings = load_settings(tmp_path_factory.mktemp("template"))
    with open_store(settings) as store:
        create(store, "first")
    return settings.home


@pytest.fixture
def settings(template, tmp_path):
    return load_settings(shutil.copytree(template, tmp_path / "home"))


def create(store, name):
    with store.db.write() as session:
        issue(session, "admin", NewToken(name=name, role="reader"))


def tokens(store):
    with store.db.read() as session:
        return sorted(session.exec(select(Token.name)))


def journaled(store):
    events = Journal(store.home / "journal", store.pseudonyms).events()
    return [json.loads(event.body)["details"].get("token") for event in events]


def test_a_line_is_durable_before_its_transaction_commits(settings):
    steps, fsync, commit = [], os.fsync, Session.commit

    def synced(descriptor):
        fsync(descriptor)
        steps.append(journaled(store))

    def committed(session):
        commit(session)
        steps.append("commit")

    with (
        open_store(settings) as store,
        mock.patch("os.fsync", synced),
        mock.patch.object(Session, "commit", committed),
    ):
        create(store, "second")
    assert steps == [["first", "second"], "commit"]


@pytest.mark.parametrize("step", ["sqlmodel.Session.commit", "os.fsync"])
def test_a_write_that_fails_is_in_neither(settings, step):
    with open_store(settings) as store:
        with mock.patch(step, side_effect=OSError("full")), pytest.raises(OSError, match="full"):
            create(store, "failed")
        assert journaled(store) == tokens(store) == ["first"]
        create(store, "second")
        assert journaled(store) == tokens(store) == ["first", "second"]


@pytest.mark.parametrize(
    ("step", "left"),
    [
        ("sqlmodel.Session.commit", ["first"]),
        ("apple_server.storage.journal.End.finish", ["first", "second"]),
    ],
)
def test_a_start_decides_on_the_line_that_a_crash_left(settings, step, left):
    with open_store(settings) as store:
        with mock.patch(step, side_effect=SystemExit), pytest.raises(SystemExit):
            create(store, "second")
        assert journaled(store) == ["first", "second"]
    with open_store(settings) as store:
        assert journaled(store) == tokens(store) == left
    assert settings.journal.read_bytes().endswith(b"\n")


@pytest.mark.parametrize("length", [90, -9, None])
def test_a_torn_or_emptied_journal_is_mended_from_the_database(settings, length):
    whole = settings.journal.read_bytes()
    settings.journal.write_bytes((whole + whole)[: len(whole) + length] if length else b"")
    with open_store(settings):
        assert settings.journal.read_bytes() == whole


def test_nothing_is_written_or_served_without_the_journal(settings):
    with open_store(settings) as store:
        settings.journal.unlink()
        with pytest.raises(StoreError, match="cannot be opened"):
            create(store, "second")
        assert tokens(store) == ["first"]
    with pytest.raises(StoreError, match="Set APPLE_JOURNAL"), open_store(settings):
        pass


@pytest.mark.parametrize("content", [b"a note with no newline", b"two\nlines\n"])
def test_a_file_that_is_no_journal_is_refused_and_left_alone(settings, content):
    settings.journal.write_bytes(content)
    with pytest.raises(StoreError, match="Set APPLE_JOURNAL"), open_store(settings):
        pass
    assert settings.journal.read_bytes() == content


def test_a_journal_is_not_taken_over_by_a_new_registry(settings, tmp_path):
    settings.home, settings.keys = tmp_path / "new", tmp_path / "new" / "keys"
    with pytest.raises(StoreError, match="apple restore"), open_store(settings):
        pass
    assert not settings.home.exists()


def test_an_old_database_catches_up(settings, template):
    with open_store(settings) as store, store.db.write() as session:
        revoke(session, "admin", "first")
    shutil.copy(template / "registry.db", settings.home)
    with open_store(settings) as store:
        assert tokens(store) == []
        assert journaled(store) == ["first", "first", None]


def test_an_old_database_among_newer_blobs_is_refused(settings, template):
    with open_store(settings) as store:
        with store.db.write() as session:
            store.keep(session, [store.blobs.seal(b"rows", "writer")])
        store.purge()
        create(store, "second")
    shutil.copy(template / "registry.db", settings.home)
    with pytest.raises(StoreError, match="older than its journal"), open_store(settings):
        pass
