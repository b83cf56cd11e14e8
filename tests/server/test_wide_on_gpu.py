"""Wide MLPs on a Hopper GPU: the grouped trainer, and the vote wherever the registry uses it."""

import numpy as np
import pytest

import apple
from tests.kernels.hopper import on_hopper
from tests.support import patients
from tests.support.registry import SMALL, fresh_registry, twin_weights

WIDE = SMALL | {"shards": 4, "slices": 2, "min_steps": 20, "hidden": (1024, 1024)}
MANY = [
    row.but(patient=f"other-{row.patient}", source="other")
    for row in patients.visits(1200, 1, first=500)
]
"""Enough for a vote of WIDE to be worth a GPU."""


def chances(predictions):
    return np.array([list(one.probabilities.values()) for one in predictions])


@on_hopper
def test_a_file_is_answered_by_the_gpu_as_by_the_cpu(registry, rows, tmp_path):
    registry.add_visits(MANY, evaluation=True)
    registry.add_visits(rows)
    registry.train("risk", "visits", "cuda", **WIDE)
    file = patients.write(tmp_path / "many.csv", MANY)
    download = registry.download("risk", tmp_path / "risk.safetensors")

    served = chances(registry.predict("risk", file).predictions)
    assert (served == chances(apple.load(download).predict(file))).all()
    assert 0 < abs(served - chances(apple.load(download, gpu=False).predict(file))).max() < 1e-5
    stored, asked = registry.scores("risk"), registry.evaluate("risk", file)
    assert stored.log_loss == pytest.approx(asked.log_loss, rel=1e-12)


@on_hopper
def test_teachers_and_their_student_are_their_twins_after_a_forget(registry, crew, rows):
    def teach(own, visits):
        own.fit(visits, **WIDE)
        own.add_visits(MANY, dataset="pool")
        own.distill("risk", "pool", arch="linear", epochs=1)

    teach(registry, rows)
    registry.forget("visits", subjects=[rows[0].patient])
    left = patients.without(rows, rows[0].patient)
    assert registry.weights("risk") == twin_weights(crew, left, WIDE)
    with fresh_registry(crew) as twin:
        teach(twin, left)
        assert registry.weights("risk-student") == twin.weights("risk-student")

    labels = registry.execute("SELECT fingerprint FROM stage WHERE kind = 'labels' AND digest > ''")
    assert ["votes from" in fingerprint for (fingerprint,) in labels] == [True]
    assert registry.verify("risk").verified
    assert registry.verify("risk-student").verified
