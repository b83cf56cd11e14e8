"""`apple tune`, and what follows from the file that it keeps."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from apple.api.tuning import Forgets, Kernels, Overheads, Tuning, Workers
from apple.models.dense.model import Dense
from apple_clients.errors import ApiError
from apple_kernels.mlp import compiled, layout
from apple_server.graph import builder
from apple_server.resident.workers import Stashes
from apple_server.serving import embedded
from apple_server.settings import load_settings
from apple_server.tuning import kept, launches
from apple_server.tuning.estimate import Machine
from apple_server.tuning.rehearsal import rehearsing
from apple_server.tuning.service import fewest
from apple_server.workers.crew import Crew
from tests.support import patients
from tests.support.registry import SMALL, Registry, eventually

UNUSUAL = {"compiled": True, "lanes": None, "strip": 16, "sparse_below": 99, "trials": []}


def keep(home, **parts):
    kept.path_in(home).parent.mkdir(parents=True, exist_ok=True)
    kept.keep_tuning(home, Tuning(machine=kept.machine(), **parts))


def estimate(registry, row):
    plan = registry.forget("visits", records=row.visit, dry_run=True)
    return plan.estimated_seconds, plan.estimate_covers


def fingerprints(registry):
    return {stage.fingerprint for stage in registry.version("risk").stages}


def test_a_part_is_kept_beside_the_others(registry, monkeypatch):
    monkeypatch.setattr("apple_server.tuning.service.PACE_SECONDS", 0.01)
    assert registry.tuning().tuned_at is None
    keep(registry.home, kernels=(kernels := Kernels(**UNUSUAL, block_units={})))
    tuned = registry.tune("workers")
    assert (tuned.kernels, tuned.workers.crowding[1]) == (kernels, 1)
    assert registry.tuning() == tuned


@pytest.mark.long
def test_a_whole_tuning_measures_forgets_and_leaves_only_its_file(registry, rows, monkeypatch):
    brief = {"SIZES": {200: 4}, "LISTS": (1, 4), "SUMMED_ROWS": 40, "SUMMED": 1, "ROUNDS": 1}
    for name, value in brief.items():
        monkeypatch.setattr(f"apple_server.tuning.forgets.{name}", value)
    tuned = registry.tune("kernels", "forgets")
    assert {one.kind for one in tuned.forgets.overheads} == {"table", "image"}
    assert tuned.kernels.strip in (64, 128, 256)
    assert {path.suffix for path in (registry.home / "tuning").iterdir()} <= {".json", ".lock"}
    assert list(registry.datasets()) == []
    registry.fit(rows)
    assert estimate(registry, rows[0])[1] == "request"


def test_no_tuning_starts_while_a_job_runs(registry, rows, no_training):
    registry.add_visits(rows)
    with no_training():
        job = registry.start_training("risk", **SMALL)
        eventually(lambda: registry.job(job.id).status == "running")
        with pytest.raises(ApiError, match="would spoil the timings"):
            registry.tune()


def test_the_fewest_workers_that_do_nearly_the_most_are_chosen():
    assert fewest({1: 10, 4: 9.8, 8: 5, 16: 2.4}) == 4
    assert fewest({1: 10, 2: 9}) == 2


def test_the_workers_are_the_variables_else_the_tuned_ones_of_this_machine(tmp_path, monkeypatch):
    monkeypatch.delenv("APPLE_WORKERS", raising=False)
    usual = kept.worker_count(load_settings(tmp_path))
    keep(tmp_path, workers=Workers(count=usual + 5, crowding={1: 1}))
    assert kept.worker_count(load_settings(tmp_path)) == usual + 5
    with monkeypatch.context() as patch:
        patch.setenv("APPLE_WORKERS", str(usual))
        assert kept.worker_count(load_settings(tmp_path)) == usual
    monkeypatch.setattr(kept, "machine", lambda: "another machine")
    assert kept.worker_count(load_settings(tmp_path)) == usual


def test_neither_tuning_nor_a_damaged_file_changes_a_bit_on_the_cpu(registry, rows, twin):
    keep(registry.home, kernels=Kernels(**UNUSUAL, block_units={}))
    registry.fit(rows)
    kept.path_in(registry.home).write_text("{")
    registry.forget("visits", records=rows[0].visit)
    assert registry.weights("risk") == twin(rows[1:])
    assert "cannot be read" in registry.tuning().notes[0]


def assert_kept_until_rebuilt(registry, row, device):
    before = fingerprints(registry)
    successor = registry.forget("visits", records=row.visit).revoked[-1].successor
    assert fingerprints(registry) == before
    registry.train("risk", device=device, rebuild=True)
    assert not fingerprints(registry) & before
    assert registry.verify(f"risk:{successor}").verified
    assert registry.verify("risk").verified


def test_stages_from_before_the_compiler_came_keep_their_loop(registry, rows, monkeypatch):
    if not compiled.library():
        pytest.skip("needs the compiled loop")
    usual = builder.kernel_settings
    with monkeypatch.context() as patch:
        patch.setattr(builder, "kernel_settings", lambda *a: replace(usual(*a), compiled=False))
        registry.fit(rows, device="cpu")
    assert_kept_until_rebuilt(registry, rows[0], "cpu")


@pytest.mark.gpu
def test_stages_keep_their_layout_through_each_retuning(registry, rows):
    registry.fit(rows, device="cuda", hidden=(64,), buckets=16)
    model = registry.model("risk")
    dense = Dense(model.recipe, patients.schema())
    shape = layout.shape_name(dense.mlp, dense.optimizer)
    for turn, layouts in enumerate([{shape: 32}, {}]):
        keep(registry.home, kernels=Kernels(**UNUSUAL, block_units=layouts))
        assert_kept_until_rebuilt(registry, rows[turn], "cuda")


def test_an_estimate_is_the_recorded_seconds_and_then_the_tuned_overheads(registry, rows):
    registry.add_visits(rows)
    assert estimate(registry, rows[0]) == (None, None)
    registry.train("risk", device="cpu", **SMALL | {"shards": 1, "slices": 1})
    registry.execute("UPDATE stage SET seconds = 120")
    assert estimate(registry, rows[0]) == (119, "training")
    costs = [Overheads(device="cpu", kind="table", request=2, stage=0.5)]
    keep(registry.home, forgets=Forgets(overheads=costs, start=60))
    assert estimate(registry, rows[0]) == (121.5, "request")
    assert registry.forget("visits", records=rows[0].visit).estimated_seconds is None


def test_the_estimate_for_ridge_is_that_of_subtracting(registry, rows):
    registry.add_visits(rows)
    registry.train("risk", arch="ridge", buckets=16)
    registry.execute("UPDATE stage SET seconds = 1200")
    assert 9 < estimate(registry, rows[0])[0] < 21
    registry.execute("UPDATE stage SET summary = NULL")
    assert estimate(registry, rows[0]) == (None, None)


def test_a_solving_that_was_held_up_counts_for_no_more_than_the_stage_before(registry, rows):
    registry.add_visits(rows)
    registry.train("risk", arch="ridge", buckets=16)
    registry.forget("visits", records=rows[0].visit)
    registry.execute("UPDATE stage SET seconds = iif(summary IS NULL, 7, 99)")
    slow = json.dumps({"solving_seconds": 90, "sums": 1})
    registry.execute(f"UPDATE stage SET summary = '{slow}' WHERE summary IS NOT NULL")
    assert estimate(registry, rows[1])[0] == 7


@pytest.mark.parametrize(("place_by", "seconds"), [("record", 10), ("source", 1000)])
def test_like_shards_outvote_a_stage_that_was_held_up(registry, rows, place_by, seconds):
    shards = 3 if place_by == "record" else "each"
    recipe = {"shards": shards, "slices": 1, "place_by": place_by, "min_steps": 50}
    registry.fit(rows, device="cpu", **recipe)
    registry.execute("UPDATE stage SET seconds = iif(id = (SELECT min(id) FROM stage), 1000, 10)")
    assert max(estimate(registry, row)[0] for row in rows[:30]) == seconds


def test_a_file_from_before_the_finer_costs_still_gives_an_estimate(registry, rows):
    registry.fit(rows, device="cpu", shards=1, slices=1)
    registry.execute("UPDATE stage SET seconds = 0")
    costs = {"device": "cpu", "kind": "table", "request": 2, "destruction": 1, "stage": 0.5}
    forgets = {"overheads": [costs], "start": 0, "launches": {"mlp": {"shared": 1, "setup": 1}}}
    keep(registry.home)
    kept.path_in(registry.home).write_text(json.dumps({"machine": "old", "forgets": forgets}))
    assert estimate(registry, rows[0]) == (3.1, "request")


@pytest.mark.parametrize(
    ("recipe", "stays"),
    [
        ({}, True),
        ({"sparsity": 0.5}, False),
        ({"buckets": 4096}, False),
        ({"arch": "trees"}, False),
    ],
    ids=["plain", "sparse", "too large", "trees"],
)
def test_the_estimate_loads_a_whole_shard_just_where_the_worker_does(
    tmp_path, rows, monkeypatch, recipe, stays
):
    monkeypatch.setenv("APPLE_RESIDENT_MB", "1")
    with (
        closing(Crew(1)) as crew,
        embedded(tmp_path / "home", crew) as server,
        Registry(server, tmp_path) as registry,
    ):
        registry.add_visits(rows)
        registry.train("risk", device="cpu", shards=1, slices=3, **{"arch": "mlp"} | recipe)
        assert bool(Stashes(crew.trainers["cpu"]).names()) == stays
        registry.execute("UPDATE stage SET seconds = 0")
        costs = [Overheads(device="cpu", kind="table", loaded_cell=1 / 7)]  # a second a row
        keep(registry.home, forgets=Forgets(overheads=costs, start=0))
        loaded = estimate(registry, rows[0])[0]
    assert 0 < loaded < len(rows) / 2 if stays else loaded == len(rows) - 1


@pytest.mark.long
def test_launches_and_openings_can_be_rehearsed_on_images_and_text(tmp_path, crew, monkeypatch):
    """On the CPU, which has the same steps to go through."""
    for name, value in {"SHARDS": 2, "SHARD_ROWS": 24, "OPENINGS": 1}.items():
        monkeypatch.setattr(launches, name, value)
    monkeypatch.setattr(launches, "IN_TWO_STEPS", {"slices": 2, "epochs": 1, "min_steps": 1})
    with rehearsing(embedded, tmp_path / "rehearsal", crew) as rehearsal:
        shared = launches.measure_launches(rehearsal, "cpu")
        found = launches.with_openings(rehearsal, Machine(2, 2, launches=shared), "cpu")
    assert found.keys() == shared.keys() > {"mlp by cpu", "linear by cpu", "cnn by cpu"}
    assert found["back end cpu"] == found["resnet by cpu"]
    assert found["gated-conv by cpu"].opening > 0  # a machine without overheads explains none
