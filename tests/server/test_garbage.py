import sqlite3
from contextlib import closing

import pytest

from apple_clients import ApiError
from apple_server.graph.taint import downstream
from apple_server.settings import load_settings
from apple_server.storage.members import members_of
from apple_server.storage.store import Store
from tests.support import patients
from tests.support.registry import ROW, SMALL, eventually, receipt_of
from tests.support.residue import checkpoint_digests, open_blobs


def digests(registry, *refs):
    return {stage.digest for ref in refs for stage in registry.version(ref).stages}


def blob_bytes(registry):
    return sum(path.stat().st_size for path in (registry.home / "blobs").glob("*/*"))


def idle(registry):
    """A job destroys the copies that it evicted just after it has ended."""
    with closing(sqlite3.connect(registry.home / "registry.db")) as database:
        eventually(lambda: not database.execute("SELECT 1 FROM blob WHERE doomed").fetchall())


def test_a_revoked_version_gets_its_successor_after_its_leftovers_are_gone(registry, twin, rows):
    registry.fit(rows)
    registry.train("risk", seed=1)
    registry.forget("visits", subjects=rows[0].patient)
    idle(registry)
    before = blob_bytes(registry)

    plan = registry.gc(dry_run=True)
    assert blob_bytes(registry) == before
    freed = registry.gc()
    assert freed == plan.model_copy(update={"dry_run": False})
    assert (freed.versions, freed.bytes) == ([], before - blob_bytes(registry))
    assert freed.stages >= 6
    assert checkpoint_digests(open_blobs(registry.home)) == digests(registry, "risk")
    assert registry.gc().stages == 0

    successor = registry.successor("risk:1").version
    assert registry.weights(f"risk:{successor}") == twin(patients.without(rows, rows[0].patient))


def test_old_versions_go_on_request_and_can_be_traced_and_built_again(registry, twin, rows):
    registry.add_visits(patients.visits(20, first=900), evaluation=True, source="held-out")
    registry.fit(rows[:100])
    first = registry.weights("risk")
    registry.fit(rows[100:101])
    registry.alias("risk", "live")
    registry.fit(rows[101:110])
    registry.fit(rows[110:])

    assert registry.gc(older_than_days=1).versions == []
    assert registry.gc(older_than_days=0, dry_run=True).versions == ["risk:1", "risk:3"]
    plan, freed = registry.gc(keep_last=2, dry_run=True), registry.gc(keep_last=2)
    assert (freed.versions, freed.stages) == (plan.versions, plan.stages)
    assert freed.versions == ["risk:1"]
    kept = digests(registry, "risk:2", "risk:3", "risk:4")
    assert checkpoint_digests(open_blobs(registry.home)) == kept
    assert registry.verify("risk@live").verified
    assert registry.version("risk@live").scores

    (gone,) = registry.search_versions(status="collected")
    assert (gone.version, gone.records, gone.digest, gone.scores) == (1, 100, None, None)
    assert (gone.revoked_at, bool(gone.collected_at)) == (None, True)
    for ask in (registry.weights, registry.verify, lambda ref: registry.predict(ref, ROW)):
        with pytest.raises(ApiError, match="collected by `apple gc`") as caught:
            ask("risk:1")
        assert caught.value.status == 410

    store = Store(load_settings(registry.home))
    with closing(store.db), store.db.read() as session:
        traced = downstream(session, 1, members_of([20]), ever=True).versions
    assert [version.number for version in traced] == [1, 2, 3, 4]

    assert registry.weights(f"risk:{registry.successor('risk:1').version}") == first
    registry.forget("visits", subjects=rows[0].patient)
    assert registry.weights("risk") == twin(patients.without(rows, rows[0].patient))


def test_a_dataset_with_a_job_is_left_alone_until_that_is_cancelled(registry, rows, no_training):
    registry.fit(rows)
    weights = registry.weights("risk")
    with no_training():
        job = registry.start_training("other", "visits", **SMALL | {"seed": 1})
        eventually(lambda: registry.job(job.id).stages_to_do)
        refused = registry.gc(keep_last=0)
        assert (refused.busy, refused.slices) == (["visits"], 0)
        registry.cancel(job.id)
        freed = registry.gc(keep_last=0)
    assert (freed.busy, freed.slices) == ([], 9)
    assert registry.weights("risk") == weights
    registry.train("other", seed=1)
    assert registry.verify("other").verified


def test_the_first_forget_to_reach_a_collected_version_calls_back_its_copies(registry, rows):
    registry.fit(rows[:20], shards=1, slices=1)
    registry.fit(rows[20:22])
    assert registry.gc(keep_last=1).versions == ["risk:1"]
    collected_at = registry.version("risk:1").collected_at

    def forget(row):
        plan = registry.forget("visits", records=row.visit, dry_run=True)
        erasure = registry.forget("visits", records=row.visit)
        assert [one.version for one in plan.revoked] == [one.version for one in erasure.revoked]
        return erasure

    erasures = [forget(row) for row in (rows[20], rows[0], rows[1])]
    assert [[one.version for one in e.revoked] for e in erasures] == [[2], [1, 3], [4]]
    events = [entry for entry in registry.log() if entry.action == "version.revoked"]
    assert [event.details["version"] for event in events] == [2, 1, 3, 4]
    for erasure, earlier in zip(erasures[1:], (False, True), strict=True):
        first, second, *_ = receipt_of(registry, erasure.id).copies.versions
        assert (first.collected_at, second.collected_at) == (collected_at, None)
        assert (first.revoked_at, first.revoked_earlier) == (erasures[1].accepted_at, earlier)
    assert b"its weights were collected" in registry.receipt(erasures[1].id, html=True)
