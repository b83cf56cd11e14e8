"""Impact, plans and reshaping on models that are no mlp on a table."""

import numpy as np
import pytest

from tests.support import patients
from tests.support.nets import QUICK, TINY, pictures

SIZES = {"kept": 24, "gone": 12, "held-out": 9}
LANGUAGE = {"hidden": (16,), "depth": 2, "window": 16, "batch_size": 4, "slices": 2, "epochs": 2}


def add_pictures(registry, folder, source, seed, **options):
    pixels, labels = pictures(SIZES[source], seed)
    np.savez(path := folder / "pictures.npz", images=pixels, labels=labels)
    registry.add("data", path, source=source, **options)


def add_documents(registry, folder, source, seed, **options):
    notes = (f"{source} {number}: " + "là " * number for number in range(SIZES[source]))
    (path := folder / "notes.txt").write_text("\n\n".join(notes))
    registry.add("data", path, source=source, split="paragraphs", **options)


def add_values(registry, folder, source, seed, **options):
    rows = patients.visits(SIZES[source], seed, first=100 * seed, task="regress")
    rows = [row.but(source=source) for row in rows]
    registry.add_visits(rows, patients.schema(task="regress"), "data", **options)


def fill(registry, folder, add):
    for seed, source in enumerate(SIZES):
        add(registry, folder, source, seed, evaluation=source == "held-out")


@pytest.mark.parametrize(
    ("add", "recipe", "measure"),
    [
        (add_pictures, {"arch": "cnn", **QUICK, **TINY["cnn"]}, "log_loss"),
        (add_documents, {"arch": "gated-conv", **LANGUAGE}, "bits_per_character"),
        (add_values, {"arch": "trees", "rounds": 5}, "rmse"),
    ],
    ids=["cnn", "gated-conv", "trees"],
)
def test_one_with_shards_is_measured_and_placed(registry, tmp_path, add, recipe, measure):
    fill(registry, tmp_path, add)
    registry.train("model", "data", "cpu", shards=2, **recipe)
    impact, plan = registry.impact("model"), registry.plan("model", [1], [1])
    assert impact.measure == measure
    assert [(point.shards, point.current) for point in plan.points] == [(2, True), (1, False)]

    proposal = registry.reshape("model", "gone", place="own")
    assert (proposal.recipe.segments, len(proposal.changes)) == ((), 1)
    registry.train("model", device="cpu", **proposal.settings())
    assert registry.forget("data", sources=["gone"]).stages_trained == 0
    # With that source gone, the shards are those that the impact was measured on.
    (foretold,) = (source.without for source in impact.sources if source.source == "gone")
    assert getattr(registry.scores("model"), measure) == pytest.approx(getattr(foretold, measure))


def test_ridge_is_measured_and_compared_and_has_nothing_to_reshape(registry, tmp_path):
    fill(registry, tmp_path, add_values)
    registry.train("model", "data", "cpu", arch="ridge", buckets=32)
    impact, plan = registry.impact("model"), registry.plan("model", [2], [1])
    assert [(point.arch, point.shards) for point in plan.points] == [("ridge", 1), ("mlp", 2)]
    assert all("subtracts" in found.notes[0] for found in (impact, plan))
    assert [shard.without for shard in impact.shards] == [None]

    proposal = registry.reshape("model", "gone")
    assert not proposal.changes
    assert not registry.train("model", device="cpu", **proposal.settings()).new_version
    registry.forget("data", sources=["gone"])
    (foretold,) = (source.without for source in impact.sources if source.source == "gone")
    assert registry.scores("model").rmse == pytest.approx(foretold.rmse, abs=1e-12)

    registry.train("other", "data", "cpu", arch="trees", shards=2, rounds=5)
    points = registry.plan("other", arch="ridge").points
    assert [(point.arch, point.shards) for point in points] == [("trees", 2), ("ridge", 1)]


def test_a_plan_of_ridge_on_text_has_its_one_point(registry, tmp_path):
    (path := tmp_path / "texts.csv").write_text("text,label\nwin cash,spam\nsee you,ham\n")
    for source in ("kept", "held-out"):
        options = {"source": source, "evaluation": source == "held-out"}
        registry.add("data", path, kind="text", target="label", **options)
    registry.train("model", "data", "cpu", arch="ridge", buckets=32)
    assert len(registry.plan("model").points) == 1
