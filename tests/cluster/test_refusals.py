"""A machine that is set up wrongly is told so, and never with a password."""

import shutil
import traceback

import pytest

from apple.errors import AppleError
from apple_server.serving import embedded
from apple_server.storage import places
from apple_server.storage.bucket import FROM_THE_ENVIRONMENT, Bucket
from tests.support.registry import eventually
from tests.support.services import PASSWORD, SECRET, Stores

WRONG = "wrong-Zq7"


@pytest.fixture(scope="module")
def running(new_cluster):
    with new_cluster() as cluster:
        cluster.store()
        yield cluster


def refusal(start, **variables):
    with pytest.raises(AppleError) as raised:
        start(**variables)
    told = "".join(traceback.format_exception(raised.value))
    assert not any(secret in told for secret in (PASSWORD, SECRET, WRONG))
    return str(raised.value)


def test_a_machine_with_its_own_key_store_is_refused(running):
    assert "does not hold the keys of postgresql://" in refusal(running.store, APPLE_KEYS="keys")


def test_a_copy_of_the_key_store_is_refused(cluster):
    store = cluster.store()
    copy = shutil.copytree(cluster.keys, cluster.folder / "copy")
    assert "it is a copy" in refusal(cluster.store, APPLE_KEYS=copy)
    store.db.scrub()
    cluster.close()
    assert "does not hold the keys" in refusal(cluster.store, APPLE_KEYS=copy)


def test_a_copy_is_refused_after_the_database_was_away_too(cluster):
    cluster.store()
    cluster.stores.cut_connections()
    present = "SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory'"
    eventually(lambda: cluster.stores.execute(f"{present} AND datname = current_database()"), 20)
    copy = shutil.copytree(cluster.keys, cluster.folder / "copy")
    assert "it is a copy" in refusal(cluster.store, APPLE_KEYS=copy)


def test_a_copy_of_the_database_is_refused_beside_the_original(cluster):
    stores = cluster.stores
    cluster.store()
    cluster.close()
    stores.postgres.execute(f"CREATE DATABASE staging TEMPLATE {stores.name} OWNER apple")
    cluster.store()
    url = stores.postgres.url("staging")
    assert "a copy of its database" in refusal(cluster.store, APPLE_DATABASE_URL=url)


def test_a_machine_with_its_own_journal_is_refused(running):
    assert "all its machines share" in refusal(running.service, APPLE_JOURNAL="journal")


def test_a_machine_with_other_blobs_is_refused(running):
    for url in ("", running.stores.s3.url("elsewhere")):
        assert "does not hold this registry's" in refusal(running.store, APPLE_BLOB_URL=url)


def test_two_registries_never_share_a_prefix(running):
    other = Stores.new(running.stores.postgres, running.stores.s3).variables["APPLE_DATABASE_URL"]
    own = {"APPLE_DATABASE_URL": other, "APPLE_KEYS": "keys", "APPLE_JOURNAL": "journal"}
    assert "blobs of another registry" in refusal(running.store, **own)


@pytest.mark.parametrize(
    ("password", "cause"),
    [
        (WRONG, "password authentication failed"),
        (f"a@{WRONG}", "must look like"),
        (f"{WRONG}/a", "must look like"),
        (f"%zz{WRONG}", "must look like"),
    ],
)
def test_a_database_url_that_fails_is_not_quoted(running, password, cause):
    url = running.stores.variables["APPLE_DATABASE_URL"].replace(PASSWORD, password)
    assert cause in refusal(running.store, APPLE_DATABASE_URL=url)


@pytest.mark.parametrize(("secret", "cause"), [(WRONG, "403"), (f"{WRONG}/a", "must look like")])
def test_a_blob_url_that_fails_is_not_quoted(running, secret, cause):
    url = running.stores.s3.url(running.stores.name, secret)
    assert cause in refusal(running.store, APPLE_BLOB_URL=url)


def test_with_no_keys_no_client_is_made(monkeypatch, s3):
    for variables in FROM_THE_ENVIRONMENT.values():
        for variable in variables:
            monkeypatch.delenv(variable, raising=False)
    url = "s3://" + s3.url("prefix").partition("@")[2]
    assert "AWS_ACCESS_KEY_ID" in refusal(Bucket.at, url=url)


@pytest.mark.parametrize("extra", places.DRIVERS)
def test_a_missing_driver_is_named_with_its_extra(running, monkeypatch, extra):
    monkeypatch.setattr(places, "find_spec", places.DRIVERS[extra][0].__ne__)
    with running.machine(APPLE_RAY_ADDRESS="127.0.0.1:1"):
        assert f"pip install '.[{extra}]'" in refusal(embedded().__enter__)
