"""An ensemble of dense shards answers on a GPU as it does on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from apple.data.options import ReadOptions
from apple.data.reading import File, read_records
from apple.graph.plan import Shard, Stage
from apple.models.architecture import Lesson, architecture
from apple.models.defaults import write_out
from apple.models.dense import voting
from apple.models.ensemble import Ensemble
from apple.models.features import targets
from apple.recipe import RecipeChoices, Segment
from apple.students.labelling import by_distillation
from apple_kernels import grouped
from tests.kernels.problems import DEVICES
from tests.support import patients


def trained(folder, task="classify", arch="mlp", **settings):
    """Three shards of unequal size, each with a scaling of its own, and their rows."""
    schema = patients.schema(task=task)
    file = File.at(patients.write(folder / "north", patients.visits(120, task=task)))
    rows = next(read_records([file], schema, ReadOptions(), purpose="add"))
    recipe = write_out(RecipeChoices(arch=arch, epochs=1, min_steps=20, **settings), schema, 1)
    model, lessons = architecture(recipe, schema), []
    for index, own in enumerate((rows[:20], rows[20:50], rows[50:])):
        stage = Stage(b"", Shard("public", index), 0, None, len(own))
        lessons.append(Lesson(stage, None, model.encode(own), targets(own, schema)))
    return Ensemble(recipe, schema, [one.checkpoint for one in model.train(lessons, "cpu")]), rows


def ask_through(vote, monkeypatch):
    """For any amount of work. The list gains each jury that is asked."""
    asked = []
    monkeypatch.setattr(voting, "FEWEST_PRODUCTS", 0)
    monkeypatch.setattr(grouped, "can_vote", lambda: True)
    monkeypatch.setattr(grouped, "vote", lambda *given: asked.append(given[0]) or vote(*given))
    return asked


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("task", "arch"), [("classify", "mlp"), ("regress", "linear")])
def test_the_vote_is_the_mean_of_the_shards_answers(tmp_path, monkeypatch, task, arch, device):
    ensemble, rows = trained(tmp_path, task, arch)
    on_hopper = device == "cuda" and grouped.can_vote()
    asked = ask_through(grouped.vote if on_hopper else grouped.Jury.reference, monkeypatch)
    expected_NC = ensemble.predict(rows)
    assert not asked
    answers_NC = replace(ensemble, device="cuda").predict(rows)
    assert len(asked) == 1
    np.testing.assert_allclose(answers_NC, expected_NC, rtol=1e-5, atol=1e-5)


def test_shards_of_different_widths_vote_in_juries_of_their_own(tmp_path, monkeypatch):
    wide, rows = trained(tmp_path)
    narrow, _ = trained(tmp_path, hidden=(5,))
    recipe = wide.recipe.model_copy(update={"segments": (Segment(shard=1, hidden=(5,)),)})
    mixed = Ensemble(recipe, wide.schema, [wide.shards[0], narrow.shards[1], wide.shards[2]])
    asked = ask_through(grouped.Jury.reference, monkeypatch)
    answers_NC = replace(mixed, device="cuda").predict(rows)
    assert [len(jury.shares_S) for jury in asked] == [2, 1]
    np.testing.assert_allclose(answers_NC, mixed.predict(rows), atol=1e-5)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory."),
        RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable"),
        RuntimeError("Cannot re-initialize CUDA in forked subprocess."),
    ],
    ids=["full", "exclusive", "forked"],
)
def test_a_small_batch_or_a_gpu_out_of_reach_leaves_the_cpu_to_predict_but_not_to_label(
    tmp_path, monkeypatch, error
):
    def refuse(*_):
        raise error

    (ensemble, rows), usual = trained(tmp_path), voting.FEWEST_PRODUCTS
    asked = ask_through(refuse, monkeypatch)
    for fewest, calls in ((usual, 0), (0, 1)):
        monkeypatch.setattr(voting, "FEWEST_PRODUCTS", fewest)
        assert (replace(ensemble, device="cuda").predict(rows) == ensemble.predict(rows)).all()
        assert len(asked) == calls
    with pytest.raises(type(error)):
        by_distillation(replace(ensemble, device="cuda"), rows)


@pytest.mark.parametrize(("task", "arch"), [("classify", "mlp"), ("regress", "linear")])
def test_a_few_rows_get_the_answers_that_they_get_among_many(tmp_path, task, arch):
    ensemble, rows = trained(tmp_path, task, arch)
    for alone, among in zip(
        ensemble.predictions(rows[:3]), ensemble.predictions(rows), strict=False
    ):
        assert (alone.probabilities or alone.value) == pytest.approx(
            among.probabilities or among.value, abs=1e-5
        )
