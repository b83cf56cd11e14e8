"""Reshaped models keep the promise, and reuse what they can."""

import json

import numpy as np
import pytest
import safetensors.numpy

import apple
from apple_clients.errors import ApiError
from tests.support import patients
from tests.support.registry import ROW, SMALL, fresh_registry, receipt_of
from tests.support.residue import places_of
from tests.support.twins import DEVICES

HELD_OUT = [row.but(source="held-out") for row in patients.visits(60, seed=5, first=1000)]
LARGE, LITTLE = "vendor-at-risk", "clinic-that-expires"


@pytest.fixture
def rows():
    rows = patients.visits(200)
    return [
        *(row.but(source=LARGE) for row in rows[:40]),
        *(row.but(source=LITTLE) for row in rows[40:46]),
        *rows[46:],
    ]


def fit(registry, rows, device="cpu", **recipe):
    registry.add_visits(rows)
    registry.add_visits(HELD_OUT, evaluation=True)
    return registry.train("risk", "visits", device, **SMALL | recipe)


def twin_of(crew, rows, proposal, device="cpu"):
    """It gets the proposal as a file holds it, and its sources arrive in another order."""
    recipe = json.loads(proposal.recipe.model_dump_json(exclude_none=True))
    with fresh_registry(crew) as twin:
        for source in sorted({row.source for row in rows}, reverse=True):
            twin.add_visits([row for row in rows if row.source == source])
        twin.train("twin", "visits", device, **recipe)
        return twin.weights("twin")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "recipe", [{}, {"slice_by": {"column": "day"}}, {"shards": "each"}], ids=["hash", "day", "each"]
)
def test_a_reshaped_model_forgets_exactly(registry, crew, rows, device, recipe):
    fit(registry, rows, device, **recipe)
    registry.change_source("visits", LITTLE, expires_at="2999-01-01")
    proposal = registry.reshape("risk", LARGE)
    assert {bool(one.hidden) for one in proposal.recipe.segments} == {True, False}
    each = "shards" in recipe
    if not each:
        assert (proposal.recipe.own_shards, proposal.recipe.last_slices) == ((LARGE,), (LITTLE,))
    registry.train("risk", device=device, **proposal.settings())

    assert registry.forget("visits", sources=[LARGE]).stages_trained == 0
    shards = {stage.shard for stage in registry.version("risk").stages}
    trained = registry.forget("visits", sources=[LITTLE]).stages_trained
    assert trained == 0 if recipe else 0 < trained <= len(shards)
    kept = [row for row in rows if row.source not in (LARGE, LITTLE)]
    assert registry.forget("visits", subjects=[kept[0].patient]).stages_trained

    kept = patients.without(kept, kept[0].patient)
    assert registry.weights("risk") == twin_of(crew, kept, proposal, device)
    assert registry.verify("risk").verified
    assert not places_of(LARGE, registry.home)
    assert not places_of(LITTLE, registry.home)


def test_own_shards_keep_their_numbers_when_an_earlier_one_is_gone(registry, crew, rows):
    registry.add_visits(rows)
    registry.create_model("risk", **SMALL, own_shards=[LARGE, "north"])
    registry.train("risk", device="cpu")
    registry.forget("visits", sources=[LARGE])
    assert not places_of(LARGE, registry.home)
    kept = [row for row in rows if row.source != LARGE]

    proposal = registry.reshape("risk", [LITTLE], place="own")
    assert proposal.recipe.own_shards[1:] == ("north", LITTLE)
    before = registry.version("risk").stages
    registry.train("risk", device="cpu", **proposal.settings())
    after = registry.version("risk").stages
    assert {stage.shard for stage in after} == {-3, -2, 0, 1, 2}
    assert [s for s in after if s.shard == -2] == [s for s in before if s.shard == -2]
    assert registry.weights("risk") == twin_of(crew, kept, proposal)


def test_only_the_shards_that_change_shape_are_trained_again(registry, rows, tmp_path):
    fit(registry, rows, shards=4, slices=2)
    ranked = [one.shard for one in registry.impact("risk", 0).shards]
    proposal = registry.reshape("risk")
    built = registry.train("risk", device="cpu", **proposal.settings())
    assert (built.stages_trained, built.stages_total) == (4, 8)

    tensors = safetensors.numpy.load(registry.weights("risk"))
    wide, *usual, sparse = (tensors[f"shards.{shard}.layers.0.weight"] for shard in ranked)
    assert [one.shape[1] for one in (wide, *usual, sparse)] == [64, 32, 32, 32]
    assert (~sparse.any(1)).sum() == len(sparse) // 2
    assert all(one.any(1).all() for one in (wide, *usual))

    served = registry.predict("risk", ROW).predictions[0].probabilities
    (offline,) = apple.load(registry.download("risk", tmp_path / "model")).predict(ROW)
    assert offline.probabilities == pytest.approx(served)
    registry.export("risk", tmp_path / "model.onnx")
    import onnxruntime

    inputs = apple.encoder(tmp_path / "model.onnx").encode(ROW)
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)
    np.testing.assert_allclose(exported[0], list(served.values()), atol=1e-5)


def test_later_receipts_and_cards_say_that_the_data_was_in_view(registry, rows):
    def said(subject):
        receipt = receipt_of(registry, registry.forget("visits", subjects=[subject]).id)
        return [limit for limit in receipt.out_of_reach if "data in view" in limit]

    registry.add_visits(rows)
    registry.add_visits([row.but(patient="held") for row in HELD_OUT], evaluation=True)
    for model in ("risk", "plain"):
        registry.train(model, "visits", "cpu", **SMALL)
    assert not said(rows[-1].patient)
    registry.train("risk", device="cpu", **registry.reshape("risk", LARGE).settings())
    registry.train("risk", device="cpu", shards=2)  # what is made from such a recipe is one too
    assert "data in view" in registry.card("risk").markdown
    assert "data in view" not in registry.card("plain").markdown
    for subject in (rows[0].patient, "held"):
        (limit,) = said(subject)
        assert '"risk"' in limit
    assert not said("nobody")


def test_it_proposes_nothing_without_a_reason_and_refuses_an_unknown_source(registry, rows):
    registry.fit(rows)
    proposal = registry.reshape("risk")
    assert (proposal.changes, proposal.recipe.data_in_view) == ([], False)
    assert not registry.train("risk", **proposal.settings()).new_version
    with pytest.raises(ApiError, match='the name "nroth"'):
        registry.reshape("risk", "nroth")


def test_a_proposal_is_not_kept_as_the_answer_to_an_idempotency_key(registry, rows):
    registry.fit(rows)
    asked = {"headers": {"Idempotency-Key": "once"}, "json": {"at_risk": [LARGE]}}
    assert LARGE in registry.http("POST", "/models/risk/versions/1/reshape", **asked).text
    registry.forget("visits", sources=[LARGE])
    assert registry.http("POST", "/models/risk/versions/1/reshape", **asked).status_code == 410
