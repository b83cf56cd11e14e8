"""What operators do to a database, and what a large or a slow one does to the registry."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import psycopg
import pytest
from sqlmodel import select

from apple_server.erasures.destruction import vacuum_if_due
from apple_server.errors import StoreError
from apple_server.storage.postgres.database import Postgres
from apple_server.storage.postgres.veils import Veil, Veils
from apple_server.storage.tables import Dataset, Source, now
from tests.support import patients
from tests.support.registry import SMALL, eventually

ROWS = patients.visits(30)
RECIPE = SMALL | {"shards": 1, "slices": 1}


def with_a_source(cluster, **dataset):
    store = cluster.store()
    with store.db.write() as session:
        session.add(Dataset(id=1, name="visits", **dataset))
        session.flush()
        session.add(Source(dataset_id=1, name="north", label="internal"))
    return store


def names_in(store):
    with store.db.read() as session:
        return session.exec(select(Source.name)).all()


@contextmanager
def locked(cluster, table):
    with psycopg.connect(cluster.stores.variables["APPLE_DATABASE_URL"]) as connection:
        connection.execute(f"LOCK TABLE {table}")
        yield


def awaited(cluster, table):
    waiting = f"SELECT 1 FROM pg_locks WHERE relation = '{table}'::regclass AND NOT granted"
    return eventually(lambda: cluster.stores.execute(waiting))


@pytest.mark.parametrize(
    "deed",
    [
        "CREATE SCHEMA AUTHORIZATION apple",  # comes first in the search path
        "SET ROLE apple; CREATE VIEW names AS SELECT DISTINCT name FROM source",
        "SET ROLE apple; CREATE TABLE kept AS TABLE source",
    ],
)
def test_a_new_veil_covers_the_registrys_tables_and_no_others(cluster, deed):
    store = with_a_source(cluster)
    cluster.stores.execute(deed)
    store.db.scrub()
    assert names_in(store) == ["north"]
    if "kept" in deed:
        assert not cluster.stores.execute("SELECT 1 FROM kept JOIN source USING (name)")


def test_a_process_that_missed_an_upgrade_ends_no_veil(cluster):
    store = with_a_source(cluster)
    veils = list(cluster.keys.glob("veil-*"))
    cluster.stores.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer release"):
        store.db.scrub()
    assert list(cluster.keys.glob("veil-*")) == veils


@pytest.mark.parametrize("step", ["lift", "destroy"])
def test_a_veiling_that_is_cut_short_loses_nothing_and_the_next_ends_it(cluster, monkeypatch, step):
    store = with_a_source(cluster)
    with monkeypatch.context() as patch:
        patch.setattr(Veils, step, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            store.db.scrub()
    left, later = set(cluster.keys.glob("veil-*")), cluster.store()
    assert (len(left), names_in(later)) == (2, ["north"])
    later.db.scrub()
    assert left.isdisjoint(cluster.keys.glob("veil-*"))
    assert names_in(store) == ["north"]


def test_no_idle_connection_keeps_a_destroyed_veil(cluster):
    one, other = with_a_source(cluster), cluster.store()
    ((old,),) = cluster.stores.execute("TABLE veil")
    with one.db.read(), one.db.read():
        pass
    other.db.scrub()
    assert names_in(one) == ["north"]
    gc.collect()
    assert old not in {veil.name for veil in gc.get_objects() if type(veil) is Veil}


def test_the_timeouts_of_a_database_do_not_end_long_work(cluster):
    for kind in ("statement", "transaction", "idle_in_transaction_session"):
        cluster.stores.execute(f"ALTER DATABASE {cluster.stores.name} SET {kind}_timeout = '1 s'")
    with cluster.store().db.write() as session:
        session.connection().exec_driver_sql("SELECT pg_sleep(1.1)")
        time.sleep(1.1)
        session.add(Dataset(name="visits"))
    assert cluster.stores.execute("SELECT name FROM dataset") == [("visits",)]


def test_the_tables_are_rewritten_once_however_many_processes_look(cluster, monkeypatch):
    stores = [with_a_source(cluster, vacuum_by=now()), cluster.store(), cluster.store()]
    rewrites = []
    monkeypatch.setattr(Postgres, "vacuum", lambda db: rewrites.append(time.sleep(0.5)))
    with ThreadPoolExecutor() as threads:
        list(threads.map(vacuum_if_due, stores))
    assert len(rewrites) == 1


def test_an_erasure_keeps_its_lease_through_a_veiling_that_outlasts_it(cluster, monkeypatch):
    one, _ = (cluster.service(APPLE_LEASE_SECONDS="1") for _ in range(2))
    one.add_visits(ROWS)
    usual, veilings = Postgres.veil_anew, []

    def slowly(db, session):
        veilings.append(time.sleep(1.5))
        return usual(db, session)

    monkeypatch.setattr(Postgres, "veil_anew", slowly)
    erasure = one.forget("visits", subjects=[ROWS[0].patient], wait=False)
    eventually(lambda: len(veilings) > 3 or one.erasure(erasure.id).status == "done")
    monkeypatch.undo()
    assert len(veilings) == 1


def test_an_erasure_is_not_done_while_a_veil_opens_the_old_score(cluster, monkeypatch):
    registry = cluster.service()
    held = [row.but(source="held") for row in patients.visits(10, 1, 99)]
    registry.add_visits(held, evaluation=True)
    registry.fit(ROWS, **RECIPE)
    usual, seen = Postgres.scrub, []
    state = "SELECT status, (SELECT count(baseline) FROM version) FROM job WHERE kind = 'erase'"

    def watched(db):
        seen.extend(cluster.stores.execute(state))
        usual(db)

    monkeypatch.setattr(Postgres, "scrub", watched)
    registry.forget("visits", subjects=[ROWS[0].patient])
    assert (seen[0], seen[-1]) == (("running", 1), ("running", 0))


def test_a_request_that_waits_for_the_database_holds_up_no_other(cluster):
    registry = cluster.service()
    token = registry.create_token("reader", "admin").token
    with ThreadPoolExecutor() as aside:
        with locked(cluster, "token"):
            waiting = aside.submit(registry.http, "GET", "/datasets", token)
            awaited(cluster, "token")
            assert httpx.get(f"{registry.server.url}/healthz", trust_env=False).is_success
        assert waiting.result().is_success


def test_a_blob_that_goes_in_parts_comes_back_whole(cluster):
    blobs, content = cluster.store().blobs, bytes(range(256)) * 45_000
    assert blobs.open(blobs.seal(content, "writer")) == content
