import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import safetensors
from sklearn import metrics

from apple.models import defaults
from apple.recipe import Recipe
from apple_clients import ApiError, JobFailed
from apple_server.workers.crew import Crew
from tests.support import patients
from tests.support.registry import ROW, SMALL, eventually, twin_weights


def test_training_again_builds_only_what_changed(registry, twin, rows):
    assert registry.fit(rows).stages_trained == 9
    unchanged = registry.train("risk")
    assert (unchanged.version, unchanged.new_version, unchanged.stages_trained) == (1, False, 0)
    new = rows[0].but(visit="new")
    assert 1 <= registry.fit([new]).stages_trained <= 3
    assert registry.weights("risk") == twin([*rows, new])


def test_a_new_period_only_appends_stages(registry, twin, rows):
    monthly = {"slice_by": {"column": "Day", "unit": "month"}}
    registry.fit(rows, **monthly)
    april = [
        row.but(visit=f"a{row.visit}", day=row.day.replace(month=4))
        for row in rows[:20]
        if row.day.day < 31
    ]
    registry.add_visits(april)
    built = registry.train("risk")
    assert (built.stages_trained, built.stages_total) == (3, 12)
    assert registry.weights("risk") == twin(rows + april, **monthly)


def test_the_number_of_workers_changes_no_bit(crew, rows):
    with closing(Crew(1)) as alone:
        assert twin_weights(alone, rows, SMALL) == twin_weights(crew, rows, SMALL)


def test_a_stored_recipe_outlives_a_change_of_the_defaults(registry, rows, monkeypatch):
    registry.add_visits(rows)
    stored = registry.create_model("risk", **SMALL).recipe
    usual = defaults.profile("mlp")
    later = replace(usual, defaults=lambda *a: usual.defaults(*a) | {"learning_rate": 0.5})
    monkeypatch.setattr(defaults, "profile", lambda _: later)
    registry.train("risk")
    assert registry.version("risk").recipe == stored
    assert registry.create_model("later").recipe.learning_rate == 0.5


def test_a_changed_setting_makes_a_new_recipe_and_old_versions_keep_theirs(registry, rows):
    registry.fit(rows)
    registry.train("risk", arch="linear")
    new, old = (version.recipe for version in registry.versions("risk"))
    assert (old.hidden, new.hidden, new.shards) == ((32,), (), 3)


def test_a_recipe_that_does_not_fit_names_every_problem(registry, rows):
    registry.add_visits(rows)
    with pytest.raises(ApiError, match=r"(?s)placement by source.*date column"):
        registry.train("risk", shards="each", place_by="record", slice_by={"column": "age"})
    assert not list(registry.models())


def test_a_training_that_diverges_publishes_nothing(registry, rows):
    registry.fit(rows)
    with pytest.raises(JobFailed, match="diverged"):
        registry.train("risk", optimizer="sgd", learning_rate=1e30)
    assert registry.train("risk").version == 1


def test_a_cancelled_training_stops_and_its_stages_are_used_by_the_next(registry, rows):
    registry.add_visits(rows)
    job = registry.start_training(
        "risk", **SMALL | {"shards": 8, "epochs": 10_000, "batch_size": 16}
    )
    eventually(lambda: registry.job(job.id).stages_done)
    assert registry.cancel(job.id).status == "cancelled"
    assert not list(registry.versions("risk"))
    built, cancelled = registry.train("risk"), registry.job(job.id)
    assert built.stages_trained == built.stages_total - cancelled.stages_done > 0


def test_an_erasure_cannot_be_cancelled(registry, no_training, rows):
    registry.fit(rows)
    with no_training():
        erasure = registry.forget("visits", subjects=["patient-17"], wait=False)
        with pytest.raises(ApiError, match="cannot be cancelled"):
            registry.cancel(erasure.jobs[0])
    assert registry.wait_for_erasure(erasure).status == "done"


def test_a_replay_gives_the_stored_bits_and_finds_each_kind_of_fault(registry, rows):
    registry.fit(rows)
    registry.forget("visits", subjects=["patient-17"])
    assert registry.verify("risk").stages_matched == 9

    # Clean in every way but its bits: another shard's checkpoint stands in for this one.
    first, second, third = (s for s in registry.version("risk").stages if s.slice == 2)
    other = f"(SELECT blob_id, digest FROM stage WHERE id = {second.id})"
    registry.execute(f"UPDATE stage SET (blob_id, digest) = {other} WHERE id = {first.id}")
    registry.execute(f"UPDATE stage SET key = x'00' WHERE id = {second.id}")
    [(blob,)] = registry.execute(f"SELECT blob_id FROM stage WHERE id = {third.id}")
    path = next(registry.home.glob(f"blobs/*/{blob}"))
    path.write_bytes(path.read_bytes()[:-1])

    found = registry.verify("risk")
    assert not found.verified
    for finding, cause in zip(found.mismatched, ("other bits", "key", "damaged"), strict=True):
        assert cause in finding.reason


def test_after_an_upgrade_a_forget_is_still_cheap_and_a_replay_says_what_it_skips(registry, rows):
    registry.fit(rows)
    registry.execute("UPDATE stage SET fingerprint = 'an older torch'")
    rebuilt = registry.forget("visits", subjects=["patient-17"]).stages_trained
    found = registry.verify("risk")
    assert 1 <= rebuilt == found.stages_matched <= 3
    assert (found.verified, found.mismatched, len(found.not_comparable)) == (False, [], 9 - rebuilt)
    assert "--rebuild" in registry.train("risk").notes[0]
    assert registry.train("risk", rebuild=True).stages_trained == 9
    assert registry.verify("risk").verified


def test_scores_agree_with_scikit_learn(registry, rows, tmp_path):
    registry.fit(rows, epochs=30)
    test = patients.visits(200, seed=1)
    file, truth = patients.write(tmp_path / "test.csv", test), [row.outcome for row in test]
    answers = registry.predict("risk", file).predictions
    chance, chosen = [a.probabilities["stay"] for a in answers], [a.class_ for a in answers]
    scores = registry.evaluate("risk", file)
    assert [answer.id for answer in answers] == [row.visit for row in test]
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, chosen))
    assert scores.auroc == pytest.approx(metrics.roc_auc_score(truth, chance))
    assert scores.log_loss == pytest.approx(metrics.log_loss(truth, chance))
    assert scores.recall["stay"] == metrics.recall_score(truth, chosen, pos_label="stay")
    assert scores.accuracy > 0.8


@pytest.mark.parametrize("arch", ["linear", "mlp"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_regression_learns_at_any_scale(registry, tmp_path, arch, optimizer):
    made = patients.visits(900, task="regress")
    scaled = [row.but(outcome=1e9 + row.outcome * 1e5) for row in made]
    registry.add_visits(scaled[:700], patients.schema(task="regress"))
    registry.train("risk", arch=arch, optimizer=optimizer)
    file, truth = (
        patients.write(tmp_path / "t.csv", scaled[700:]),
        [r.outcome for r in scaled[700:]],
    )
    values = [answer.value for answer in registry.predict("risk", file).predictions]
    scores = registry.evaluate("risk", file)
    assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(truth, values))
    assert scores.r2 == pytest.approx(metrics.r2_score(truth, values))
    assert scores.r2 > 0.75


def test_evaluating_on_an_unknown_class_offers_to_map_it(registry, rows, tmp_path):
    registry.fit(rows)
    file = patients.write(tmp_path / "t.csv", [row.but(outcome=f"{row.outcome}.") for row in rows])
    with pytest.raises(ApiError, match="--map-class"):
        registry.evaluate("risk", file)
    mapping = {"home.": "home", "stay.": "stay"}
    assert registry.evaluate("risk", file, map_class=mapping).records == 120


def test_a_download_holds_all_that_prediction_needs(registry, rows, tmp_path):
    from apple.data.options import ReadOptions
    from apple.data.reading import read_objects
    from apple.data.schema import Schema
    from apple.models.checkpoint import Checkpoint
    from apple.models.ensemble import Ensemble

    registry.fit(rows)
    with safetensors.safe_open(registry.download("risk", tmp_path / "w"), "np") as file:
        about, tensors = json.loads(file.metadata()["apple"]), file.get_tensors()
    shards = [
        Checkpoint({n.split(".", 2)[2]: t for n, t in tensors.items() if f"shards.{index}." in n})
        for index in range(about["shards"])
    ]
    schema = Schema(**about["schema"])
    model = Ensemble(Recipe(**about["recipe"]), schema, shards)
    served = registry.predict("risk", ROW).predictions[0].probabilities
    alone = model.predict(read_objects([ROW], schema, ReadOptions()))
    np.testing.assert_allclose(alone[0], list(served.values()), rtol=1e-6)


def test_lineage_leads_from_each_source_to_the_versions_that_hold_it(registry, rows):
    registry.fit(rows, shards="each")
    registry.forget("visits", sources=["north"])
    graph = registry.lineage("visits")
    names = {node.id: node.name for node in graph.nodes}
    feeds = {
        edge.end: (names[edge.start], edge.records)
        for edge in graph.edges
        if "source" in edge.start
    }
    latest = {feeds[edge.start] for edge in graph.edges if names[edge.end] == "risk:2"}
    assert latest == {(s, sum(row.source == s for row in rows)) for s in ("south", "east")}
    assert "north" not in names.values()
    assert [node.name for node in graph.nodes if node.revoked and node.kind == "version"] == [
        "risk:1"
    ]
