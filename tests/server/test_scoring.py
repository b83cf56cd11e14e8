"""The evaluation set scores each version, trains none, and can be forgotten from."""

import pytest

from apple_clients import ApiError
from tests.support import patients, residue
from tests.support.registry import SMALL, eventually

HELD_OUT = [
    row.but(source="held-out", patient=f"tested-{row.patient}")
    for row in patients.visits(80, seed=1, first=500)
]


def on_file(registry, ref, rows, tmp_path):
    return registry.evaluate(ref, patients.write(tmp_path / "rows.csv", rows)).log_loss


def test_each_version_has_its_own_scores_and_the_set_trains_none(registry, twin, rows, tmp_path):
    registry.fit(rows[:60])
    registry.add_visits(HELD_OUT, evaluation=True)
    built = registry.fit(rows)
    assert registry.weights("risk") == twin(rows)
    assert built.scores.log_loss == pytest.approx(on_file(registry, "risk:2", HELD_OUT, tmp_path))
    earlier = eventually(lambda: registry.version("risk:1").scores)
    assert earlier.log_loss == pytest.approx(on_file(registry, "risk:1", HELD_OUT, tmp_path))
    with pytest.raises(ApiError, match="part of the evaluation set"):
        registry.add_visits(HELD_OUT)


def test_forgetting_from_the_set_destroys_the_scores_and_revokes_nothing(registry, rows, tmp_path):
    registry.add_visits(HELD_OUT, evaluation=True)
    before = registry.fit(rows).scores
    assert residue.places_of(repr(before.log_loss), registry.home)
    erasure = registry.forget("visits", subjects=[HELD_OUT[0].patient])
    assert (erasure.stages_destroyed, erasure.revoked) == (1, [])
    assert not residue.places_of(repr(before.log_loss), registry.home)
    left = patients.without(HELD_OUT, HELD_OUT[0].patient)
    after = eventually(lambda: registry.version("risk").scores)
    assert after.records == len(left)
    assert after.log_loss == pytest.approx(on_file(registry, "risk", left, tmp_path))


def test_a_successor_that_scores_much_worse_raises_an_alert(registry):
    rows = patients.visits(400)
    registry.add_visits(HELD_OUT, evaluation=True)
    registry.add_visits(rows)
    registry.train("risk", **SMALL | {"shards": 1, "epochs": 20})
    registry.execute("UPDATE model SET alert_margin = 0.1")
    assert not registry.forget("visits", subjects=[rows[0].patient]).alerts

    harmful = registry.forget("visits", records=[r.visit for r in rows if r.outcome == "stay"])
    assert harmful.alerts == [registry.version("risk").alert]
    assert "risk:3 is more than 0.1 below that of risk:2" in harmful.alerts[0]
    assert registry.version("risk:2").scores is None
    assert registry.execute("SELECT baseline FROM version") == [(None,)] * 3


@pytest.mark.parametrize("grows", ["before", "during"])
def test_a_request_says_so_when_a_new_evaluation_set_prevents_the_comparison(
    registry, no_training, rows, grows
):
    registry.add_visits(HELD_OUT[:40], evaluation=True)
    registry.fit(rows, shards=1, slices=1)
    with no_training():
        if grows == "before":
            registry.add_visits(HELD_OUT, evaluation=True)
        erasure = registry.forget("visits", subjects=rows[0].patient, wait=False)
        registry.add_visits(HELD_OUT, evaluation=True)
    (alert,) = registry.wait_for_erasure(erasure).alerts
    assert "risk:2 could not be compared with risk:1" in alert
    (event,) = (entry for entry in registry.log() if entry.action == "version.alert")
    assert (event.details["version"], event.details["margin"]) == (2, None)
