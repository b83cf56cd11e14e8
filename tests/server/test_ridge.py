"""Through the service: the shortcut gives a full build's bytes, and leaves no sums behind."""

from contextlib import closing

import numpy as np
import pytest
from sqlmodel import select

from apple.models.checkpoint import Checkpoint
from apple_server.erasures import job
from apple_server.graph import builder
from apple_server.settings import load_settings
from apple_server.storage.store import Store
from apple_server.storage.tables import Stage
from tests.support import patients, residue
from tests.support.registry import SMALL, eventually, fresh_registry, twin_weights
from tests.support.twins import DEVICES, forgets_exactly

RIDGE = {"arch": "ridge", "buckets": 64}


@pytest.fixture
def full_builds(monkeypatch):
    """The records of each stage that has been built from all its rows."""
    seen, keys, assign = [], set(), builder.Build._assign

    def noting(build, shard, sources):
        if (last := shard.chain[-1]).key not in keys:  # else destruction overtook its first try
            keys.add(last.key)
            seen.append(last.seen)
        return assign(build, shard, sources)

    monkeypatch.setattr(builder.Build, "_assign", noting)
    return seen


def stored_sums(registry):
    store = Store(load_settings(registry.home))
    with closing(store.db), store.db.read() as session:
        kept = filter(None, session.exec(select(Stage.sums_id)).all())
    return {blob: store.blobs.open(store.sealed(blob)) for blob in kept}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("task", "shards"), [("classify", 1), ("regress", 2)])
def test_a_table_forgets_exactly(crew, device, task, shards):
    rows = patients.visits(1700, task=task)
    # Digits that no other record has, which must leave no column behind.
    gone = [row.but(patient="gone", age=1e30, ward="rare") for row in rows[:9]]

    def add(registry, whole):
        own = gone + rows[9:] if whole else rows[:8:-1]
        registry.add_visits(own, patients.schema(task=task), "data")

    forgets_exactly(crew, add, {"subjects": ["gone"]}, device, **RIDGE, shards=shards)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["image", "text"])
def test_images_and_text_forget_exactly(crew, tmp_path, device, kind):
    draw = np.random.default_rng(0)
    for name, count in (("kept", 40), ("gone", 5)):
        labels = np.arange(count) % 2
        images = draw.integers(0, 256, (count, 9, 12, 3), np.uint8)
        np.savez(tmp_path / f"{name}.npz", images=images, labels=labels)
        lines = (f"{label},{name} {draw.bytes(6).hex()}\n" for label in labels)
        (tmp_path / f"{name}.csv").write_text("label,text\n" + "".join(lines))
    suffix, options, settings = {
        "image": ("npz", {}, {"filters": (4, 6)}),
        "text": ("csv", {"kind": "text", "target": "label"}, {"buckets": 64}),
    }[kind]

    def add(registry, whole):
        for name in ("gone", "kept")[not whole :]:
            registry.add("data", tmp_path / f"{name}.{suffix}", source=name, **options)

    forgets_exactly(crew, add, {"sources": ["gone"]}, device, arch="ridge", **settings)


def test_forgets_and_adds_read_only_the_rows_that_change(crew, registry, full_builds):
    rows = patients.visits(1800)
    registry.add_visits(rows[:1700])
    registry.train("risk", **RIDGE)
    before = stored_sums(registry)
    registry.forget("visits", subjects=[rows[0].patient])
    registry.add_visits(rows[1700:])
    registry.train("risk")
    erasure = registry.forget("visits", records=[row.visit for row in rows[-30:]])

    assert full_builds == [1700]
    assert (erasure.stages_trained, erasure.stages_total) == (1, 1)
    assert not [path for blob in before for path in registry.home.rglob(blob)]
    left = patients.without(rows[:-30], rows[0].patient)
    assert registry.weights("risk") == twin_weights(crew, left, RIDGE)


def test_the_sums_too_are_the_twins(crew, registry):
    rows = patients.visits(1700)
    registry.add_visits([*rows, rows[0].but(visit="last", patient="gone", age=1e-20)])
    registry.train("risk", **RIDGE)
    registry.forget("visits", subjects=["gone"])
    with fresh_registry(crew) as twin:
        twin.add_visits(rows[::-1])
        twin.train("risk", **RIDGE)
        (own,), (twins,) = (stored_sums(one).values() for one in (registry, twin))
    assert Checkpoint.from_bytes(own).digest() == Checkpoint.from_bytes(twins).digest()


@pytest.mark.parametrize("mishap", ["most rows go", "damaged sums"])
def test_the_full_build_is_the_fallback(crew, registry, full_builds, mishap):
    rows = patients.visits(200)
    count = 120 if mishap == "most rows go" else 1
    registry.add_visits(rows)
    registry.train("risk", **RIDGE)
    if mishap == "damaged sums":
        (blob,) = stored_sums(registry)
        next(registry.home.glob(f"blobs/*/{blob}")).write_bytes(b"APL1" + bytes(64))
    registry.forget("visits", records=[row.visit for row in rows[:count]])

    assert full_builds == [200, 200 - count]
    assert registry.weights("risk") == twin_weights(crew, rows[count:], RIDGE)


@pytest.mark.parametrize(
    "during", [(job, "plan_all"), (job.Destruction, "carry_out"), (job.Succession, "carry_out")]
)
def test_forgets_that_keep_overtaking_all_subtract_and_are_destroyed_in_turn(
    crew, registry, full_builds, monkeypatch, during
):
    rows = patients.visits(60)
    rows[0] = rows[0].but(ward="planted")
    registry.add_visits(rows)
    registry.train("risk", **RIDGE)
    first, step, later, left = stored_sums(registry), getattr(*during), rows[1:4], []

    def overtaken(*arguments):
        if len(later) == 1:
            left.extend(first.keys() & stored_sums(registry).keys())
            left.extend(residue.places_of("planted", registry.home))
        if later:
            registry.forget("visits", records=[later.pop().visit], wait=False)
        return step(*arguments)

    monkeypatch.setattr(*during, overtaken)
    registry.forget("visits", records=[rows[0].visit])

    assert (full_builds, left, len(stored_sums(registry))) == ([60], [], 1)
    clean = {stage.digest for stage in registry.version("risk").stages}
    assert len(residue.checkpoint_digests(residue.open_blobs(registry.home)) - clean) == 1  # sums
    assert registry.weights("risk") == twin_weights(crew, rows[4:], RIDGE)


def test_no_retraining_holds_up_a_shortcut_or_its_successor(registry):
    """Neither another dataset's, which takes every worker, nor another model's of its own."""
    rows, endless = patients.visits(60), SMALL | {"shards": 2, "hidden": (512,)}
    for dataset in ("other", "visits"):
        registry.add_visits(rows, dataset=dataset)
        registry.train(f"slow-{dataset}", dataset, **endless)
    registry.train("risk", "visits", **RIDGE)
    slowed = "json_set(recipe, '$.epochs', 10000, '$.min_steps', 1000000)"
    registry.execute(f"update version set recipe = {slowed} where recipe ->> 'arch' = 'mlp'")

    slow = registry.forget("other", records=[rows[0].visit], wait=False)
    eventually(lambda: registry.job(slow.jobs[0]).stages_to_do)
    erasure = registry.forget("visits", records=[rows[0].visit], wait=False)
    eventually(lambda: registry.model("risk").aliases["latest"] == 2)
    assert registry.erasure(erasure.id).status == registry.erasure(slow.id).status == "running"
    for dataset in ("other", "visits"):  # which leaves nothing to train
        registry.forget(dataset, sources=patients.SOURCES)


def test_each_label_has_its_own_sums_and_a_relabelled_source_moves(crew, registry):
    rows = patients.visits(90)
    for source, label in (("north", "secret"), ("south", "secret"), ("east", "public")):
        registry.add_visits([row for row in rows if row.source == source], label=label)
    assert registry.train("risk", **RIDGE).stages_total == 2
    registry.change_source("visits", "south", label="public")
    registry.train("risk")

    with fresh_registry(crew) as twin:
        for source, label in (("north", "secret"), ("south", "public"), ("east", "public")):
            twin.add_visits([row for row in rows if row.source == source], label=label)
        twin.train("risk", **RIDGE)
        assert registry.weights("risk") == twin.weights("risk")


def test_only_aliased_versions_keep_their_sums(registry):
    rows = patients.visits(60)
    for start in (0, 40, 50):
        registry.add_visits(rows[start : max(start + 10, 40)])
        registry.train("risk", **RIDGE)
    assert len(stored_sums(registry)) == 1
