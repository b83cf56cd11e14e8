"""Backups, between SQLite with a folder and PostgreSQL with a bucket."""

from types import SimpleNamespace
from unittest import mock

import pytest

from apple.errors import AppleError
from apple_clients import Client
from apple_server.backups import restoring
from apple_server.serving import embedded
from tests.support import patients
from tests.support.backups import PASSPHRASE, quick_backups
from tests.support.registry import SMALL, Registry, fresh_registry, twin_weights

RECIPE = SMALL | {"shards": 2, "slices": 2}
ROWS = patients.visits(40)
FIRST, SECOND = ROWS[0].patient, ROWS[1].patient
ODD = "a\0b\1\1 \\u0000 ü"


@pytest.fixture(scope="module")
def laptop(crew, tmp_path_factory):
    """A registry on SQLite, which forgot someone after its backup."""
    backup = tmp_path_factory.mktemp("laptop") / "backup"
    with quick_backups(crew), fresh_registry(crew) as registry:
        registry.fit(ROWS, **RECIPE)
        registry.add_visits([ROWS[0].but(source="brief", visit="v")])
        registry.retire("visits", sources=["brief"])
        registry.change_model("risk", description=ODD, tags={"odd": ODD})
        registry.backup(backup, PASSPHRASE)
        registry.forget("visits", subjects=[FIRST])
        yield SimpleNamespace(
            backup=backup, journal=registry.home / "journal", weights=registry.weights("risk")
        )


def test_a_registry_moves_there_and_back_and_forgets_on_the_way(laptop, cluster, crew):
    assert cluster.restore(laptop.backup, laptop.journal).erasures == [2]
    registry = cluster.service()
    assert registry.weights("risk") == laptop.weights
    registry.backup(backup := cluster.folder / "backup", PASSPHRASE)
    registry.add_visits([ROWS[2].but(source="new", visit="w")])
    assert cluster.stores.execute("SELECT max(id) FROM source") == [(5,)]  # 4 was "brief"
    assert registry.forget("visits", subjects=[SECOND]).id == 3
    twin = twin_weights(crew, patients.without(ROWS, FIRST, SECOND), RECIPE)
    assert registry.weights("risk") == twin

    home = cluster.folder / "back"
    assert Client.restore(backup, PASSPHRASE, home=home, journal=cluster.journal).erasures == [3]
    with embedded(home, crew) as server, Registry(server, cluster.folder) as back:
        assert back.weights("risk") == twin
        assert back.model("risk").tags == {"odd": ODD}
        assert back.version("risk:1").created_at == registry.version("risk:1").created_at
        assert back.execute("SELECT seq FROM sqlite_sequence WHERE name = 'source'") == [(4,)]


def test_a_restore_that_fails_leaves_nothing_and_one_that_ends_is_never_replaced(laptop, cluster):
    failing = mock.patch.object(restoring, "catch_up", side_effect=OSError(5, "I/O error"))
    with failing, pytest.raises(AppleError, match="Nothing was restored"):
        cluster.restore(laptop.backup, laptop.journal)
    for (table,) in cluster.stores.execute("SELECT relname FROM pg_stat_user_tables"):
        assert table == "alembic_version" or not cluster.stores.execute(f'TABLE "{table}"')
    assert not list(cluster.keys.iterdir())

    cluster.restore(laptop.backup, laptop.journal)
    elsewhere = {"APPLE_KEYS": "keys", "APPLE_JOURNAL": "journal"}
    with pytest.raises(AppleError, match=r"s3://\S+ is not empty"):
        cluster.restore(laptop.backup, laptop.journal, **elsewhere)
    with pytest.raises(AppleError, match="holds a registry"):
        cluster.restore(laptop.backup, laptop.journal, APPLE_BLOB_URL="", **elsewhere)
    assert cluster.service().weights("risk") == laptop.weights


def test_sqlite_can_keep_its_blobs_in_a_bucket(laptop, cluster):
    own = {"APPLE_DATABASE_URL": "", "APPLE_HOME": cluster.folder / "home"}
    cluster.restore(laptop.backup, laptop.journal, **own)
    assert cluster.service(**own).weights("risk") == laptop.weights
    assert not (cluster.folder / "home" / "blobs").exists()
    with pytest.raises(AppleError, match="does not hold this registry's blobs"):
        cluster.store(APPLE_BLOB_URL="", **own)
