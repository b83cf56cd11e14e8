"""Impact and plans: that they are right, keep no model, and do not outlive a forget."""

import pytest

from apple_clients.errors import ApiError, JobFailed
from tests.server.conftest import paused
from tests.support import patients
from tests.support.registry import SMALL, eventually
from tests.support.residue import open_blobs, places_of

HELD_OUT = patients.visits(60, seed=5, first=1000)
HELD_OUT = [row.but(source="held-out", patient=f"held-{row.visit}") for row in HELD_OUT]


@pytest.fixture
def fit(registry, rows):
    def fitted(rows=rows, **recipe):
        registry.add_visits(rows)
        registry.add_visits(HELD_OUT, evaluation=True)
        return registry.train("risk", "visits", "cpu", **recipe or SMALL)

    return fitted


def stored(registry):
    """The checkpoints and slices that stand, and every blob that a key opens."""
    stages = registry.execute("SELECT id FROM stage WHERE kind = 'checkpoint'")
    return stages, set(open_blobs(registry.home))


@pytest.mark.parametrize(
    "recipe",
    [SMALL, SMALL | {"shards": "each"}, {"arch": "trees", "shards": 2, "rounds": 10}],
    ids=["hashed", "each", "trees"],
)
def test_impact_foretells_the_forget_of_a_source(registry, rows, fit, recipe):
    fit(**recipe)
    before, found = stored(registry), registry.impact("risk")
    assert stored(registry) == before
    assert found.scores.log_loss == pytest.approx(registry.scores("risk").log_loss)
    assert {one.source: one.records for one in found.sources} == {
        name: sum(row.source == name for row in rows) for name in patients.SOURCES
    }
    for parts in (found.sources, found.shards):
        assert [one.loses for one in parts] == sorted((one.loses for one in parts), reverse=True)

    first = found.sources[0]
    erasure = registry.forget("visits", sources=[first.source])
    after = registry.scores("risk")
    assert first.forget.stages == erasure.stages_trained
    assert (first.forget.seconds > 0) == (recipe["shards"] != "each")
    assert first.without.log_loss == pytest.approx(after.log_loss, abs=1e-12)
    assert first.loses == pytest.approx(after.log_loss - found.scores.log_loss)
    if recipe["shards"] == "each":
        assert found.shards[0].without == first.without


def test_a_source_of_wrong_labels_ranks_last(registry, fit):
    flipped = {"home": "stay", "stay": "home"}
    rows = patients.visits(300)
    rows = [r.but(outcome=flipped[r.outcome]) if r.source == "east" else r for r in rows]
    fit(rows, arch="trees", shards=1, rounds=30)
    found = registry.impact("risk")
    assert (found.sources[-1].source, found.sources[-1].loses < 0) == ("east", True)
    assert found.sources[0].loses > 0
    assert [(one.without, one.loses) for one in found.shards] == [(None, None)]


def test_the_bound_leaves_the_smallest_sources_untried_but_priced(registry, fit):
    fit()
    found = registry.impact("risk", most_sources=1)
    tried, *rest = found.sources
    assert (tried.tried, tried.records) == (True, max(one.records for one in found.sources))
    assert [(one.tried, one.without, one.forget.stages > 0) for one in rest] == [
        (False, None, True)
    ] * 2
    job = registry.job(found.job)
    assert (job.stages_done, job.result) == (tried.forget.stages, None)


def test_a_plan_foretells_the_training(registry, fit):
    fit()
    before, found = stored(registry), registry.plan("risk", shards=[1, 3], slices=[1, 3])
    assert stored(registry) == before
    points = {(point.shards, point.slices): point for point in found.points}
    assert list(points) == [(3, 3), (1, 1), (1, 3), (3, 1)]
    assert [point.current for point in found.points] == [True, False, False, False]
    assert registry.job(found.job).stages_done == 1 + 3 + 3
    assert points[1, 1].forget.seconds == pytest.approx(points[1, 1].seconds)
    assert points[3, 1].forget.seconds < points[3, 1].seconds
    assert points[3, 1].forget.stages == 1

    built = registry.train("risk", shards=1, slices=3)
    assert built.stages_trained == points[1, 3].stages == 3
    assert points[1, 3].scores.log_loss == pytest.approx(built.scores.log_loss, abs=1e-12)
    seen = [stage.records for stage in registry.version("risk").stages]
    assert points[1, 3].forget.stages == pytest.approx(sum(seen) / seen[-1])


@pytest.mark.parametrize("subject", ["patient-17", HELD_OUT[0].patient])
def test_findings_do_not_outlive_a_record_of_the_model_or_of_the_evaluation(registry, fit, subject):
    fit()
    impact, plan = registry.impact("risk", 1), registry.plan("risk", [2], [1])
    figures = [impact.sources[0].without.log_loss, plan.points[1].scores.log_loss]
    assert all(places_of(repr(figure), registry.home) for figure in figures)

    assert registry.forget("visits", subjects=[subject]).records
    assert not any(places_of(repr(figure), registry.home) for figure in figures)
    for kind, found in (("impact", impact), ("plan", plan)):
        answer = registry.http("GET", f"/models/risk/versions/1/{kind}?job={found.job}")
        assert answer.status_code == (410 if subject == "patient-17" else 404)


@pytest.mark.parametrize("kind", ["impact", "plan"])
def test_a_forget_during_the_job_wins(registry, crew, fit, kind):
    fit()
    with paused(crew.trainers["cpu"]):
        job = registry.http("POST", f"/models/risk/versions/1/{kind}").json()["id"]
        eventually(lambda: registry.job(job).status == "running")
        forget = {"dataset": "visits", "subjects": ["patient-17"]}
        assert registry.http("POST", "/forget", json=forget).status_code == 202
    with pytest.raises(JobFailed, match="Use its successor, risk:2"):
        registry.wait(job)
    assert not registry.execute(f"SELECT id FROM stage WHERE kind = '{kind}'")


def test_findings_are_for_the_evaluation_set_as_it_is(registry, rows, fit):
    registry.fit(rows)
    for study in (registry.impact, registry.plan):
        with pytest.raises(ApiError, match="apple add visits FILE --evaluation"):
            study("risk")
    fit()
    registry.impact("risk", 0)
    assert registry.http("GET", "/models/risk/versions/1/impact").status_code == 200
    registry.add_visits(patients.visits(5, first=2000), source="more", evaluation=True)
    assert registry.http("GET", "/models/risk/versions/1/impact").status_code == 404
