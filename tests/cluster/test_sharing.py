"""Several processes on one database: what must happen once, and what each must hear of."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from sqlmodel import select

from apple_server.fleet.line import Line
from apple_server.jobs.queue import claimable
from apple_server.settings import load_settings
from apple_server.storage import clock
from apple_server.storage.tables import Dataset, Job, Source
from tests.server.test_events import Receiver
from tests.support import patients
from tests.support.backups import PASSPHRASE
from tests.support.registry import SMALL, eventually, receipt_of, twin_weights

ROWS = patients.visits(60)
RECIPE = SMALL | {"shards": 2, "slices": 2}


@pytest.fixture(scope="module")
def pair(new_cluster):
    with new_cluster() as cluster:
        yield cluster, cluster.service(), cluster.service()


def test_forgets_at_two_services_at_once_end_as_the_twin_and_are_told_once(pair, crew):
    cluster, one, other = pair
    gone = sorted({row.patient for row in ROWS})[:6]

    def forget(turn):
        return (one, other)[turn % 2].forget("visits", subjects=[gone[turn]])

    with closing(Receiver()) as receiver:
        one.add_webhook("hook", receiver.url)
        one.fit(ROWS, **RECIPE)
        with ThreadPoolExecutor(len(gone)) as threads:
            erasures = list(threads.map(forget, range(len(gone))))
        eventually(lambda: not any(webhook.waiting for webhook in other.webhooks()))
        entries = [received.json["entry"] for received in receiver.received]
        other.remove_webhook("hook")
    assert entries
    assert entries == sorted(set(entries))
    assert sorted(erasure.id for erasure in erasures) == [1, 2, 3, 4, 5, 6]
    assert other.weights("risk") == twin_weights(crew, patients.without(ROWS, *gone), RECIPE)
    assert receipt_of(one, 6) == receipt_of(other, 6)
    assert "write-ahead log" in receipt_of(one, 6).out_of_reach[-1]
    other.backup(cluster.folder / "backup", PASSPHRASE)  # which checks the whole journal


def test_a_write_that_is_sent_again_to_another_service_happens_once(pair):
    _, *services = pair
    token = services[0].create_token("retrying", "admin").token
    request = {"headers": {"Idempotency-Key": "key"}, "json": {"name": "once"}}
    first, second = (one.http("POST", "/datasets", token, **request) for one in services)
    assert (second.json(), second.headers["Idempotent-Replayed"]) == (first.json(), "true")


def test_a_commit_wakes_the_other_processes(cluster):
    one, other = cluster.store(), cluster.store()

    def woken():
        with one.db.write():
            pass
        return other.db.changed.is_set() and other.news.count

    other.db.changed.clear()
    eventually(woken)


def test_services_outlive_the_loss_of_their_connections(pair):
    cluster, one, other = pair
    one.create_dataset("before")
    cluster.stores.cut_connections()
    one.create_dataset("after")
    assert {"before", "after"} <= {dataset.name for dataset in other.datasets()}


def test_a_veil_outlasts_the_readers_that_need_it(cluster):
    one, other = cluster.store(), cluster.store()
    with one.db.write() as session:
        session.add(Dataset(id=1, name="visits"))
        session.flush()
        session.add(Source(dataset_id=1, name="north", label="internal"))
    with ThreadPoolExecutor() as aside:
        with one.db.read() as session:
            before = cluster.stores.execute("TABLE veil")
            scrubbed = aside.submit(other.db.scrub)
            eventually(lambda: cluster.stores.execute("TABLE veil") != before)
            with one.db.read() as later:
                assert later.exec(select(Source.id).where(Source.name == "north")).all()
            assert session.exec(select(Source).where(Source.name == "north")).one().name == "north"
            assert not scrubbed.done()
        scrubbed.result()
    assert len(list(cluster.keys.glob("veil-*"))) == 1


def test_a_machine_whose_clock_is_ahead_takes_no_lease_that_still_runs(cluster, monkeypatch):
    store, until = cluster.store(), datetime.now(UTC) + timedelta(minutes=5)
    with store.db.write() as session:
        session.add(Dataset(id=1, name="visits"))
        session.flush()
        held = {"status": "running", "holder": "1@elsewhere", "lease_until": until}
        session.add(Job(kind="train", dataset_id=1, **held))
    ahead = mock.Mock(now=lambda zone: datetime.now(zone) + timedelta(hours=1))
    monkeypatch.setattr(clock, "_offset", timedelta())
    monkeypatch.setattr(clock, "datetime", ahead)
    assert clock.now() > until
    with store.db.read() as session:
        assert not claimable(session, (), until, lambda *_: True)


def test_one_machine_at_a_time_serves_the_sites(cluster):
    def line():
        with cluster.machine():
            return Line(load_settings())

    cluster.store()
    lock = line().hold()
    assert line().is_held()
    lock.release()
    assert not line().is_held()
