import random
import subprocess
import sys
from functools import cache

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest

import apple
from apple.data import rows as fields
from apple.data.options import ReadOptions
from apple.data.reading import read_objects
from apple.errors import RecipeError
from apple.graph.plan import Shard, Slice, plan
from apple.models.build import Work, build
from apple.models.checkpoint import Checkpoint
from apple.models.defaults import write_out
from apple.models.ensemble import Ensemble
from apple.models.exporting import to_onnx
from apple.models.trees import boosting
from apple.models.trees.cells import categorical, cells
from apple.offline.opening import ModelFileError
from apple.recipe import RecipeChoices
from apple.streams import Stream
from tests.support import patients

TWO, VALUES = patients.schema(), patients.schema(task="regress")
THREE = TWO.extended(classes=("away",))


def table(visits, schema):
    objects = [{"age": v.age, "ward": v.ward, "day": v.day.isoformat()} for v in visits]
    rows = read_objects(objects, schema, ReadOptions())
    added = {fields.TARGET: [v.outcome for v in visits], fields.DIGEST: [v.visit for v in visits]}
    kept = {name: rows[name] for name in rows.column_names}
    return pa.table(kept | added)


def chain(schema, *slices, **choices):
    recipe = write_out(RecipeChoices(arch="trees", slices=len(slices), **choices), schema, 1)
    pieces = [Slice(Shard("", 0), place, b"", len(own)) for place, own in enumerate(slices)]
    (stages,) = plan(recipe, schema, pieces)
    work = Work(stages, None, [table(own, schema) for own in slices])
    steps = build(recipe, schema, [work], "cpu")
    return [Ensemble(recipe, schema, [output.checkpoint]) for (output,) in steps]


def visits(schema, count, seed=0):
    made = patients.visits(count, seed, task=schema.task)
    if schema is THREE:
        return [v.but(outcome="away") if v.day.month == 2 else v for v in made]
    return made


@cache
def trained(schema):
    return chain(schema, visits(schema, 400))[-1]


@pytest.mark.parametrize("schema", [TWO, THREE])
def test_it_learns_from_numbers_categories_and_dates(schema):
    new = visits(schema, 500, seed=1)
    chosen = trained(schema).predict(table(new, schema)).argmax(1)
    assert (
        np.mean([schema.classes[c] == v.outcome for c, v in zip(chosen, new, strict=True)]) > 0.86
    )


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e12, 1), (0, 1e-30), (0, 1e100)])
def test_a_regression_is_as_good_in_any_unit(offset, unit):
    old, new = (
        [v.but(outcome=offset + unit * v.outcome) for v in visits(VALUES, 400, seed)]
        for seed in (0, 1)
    )
    answers = chain(VALUES, old)[-1].predict(table(new, VALUES)).ravel()
    assert np.sqrt(np.mean(np.square((answers - [v.outcome for v in new]) / unit))) < 0.45


@pytest.mark.parametrize("objective", ["l2", "multiclass"])
def test_the_tensors_answer_as_lightgbm_does(monkeypatch, objective):
    library, boosters = boosting.lightgbm(), []
    train = library.train
    monkeypatch.setattr(
        library, "train", lambda *a, **k: boosters.append(train(*a, **k)) or boosters[-1]
    )
    draw, outputs = random.Random(0), 3 if objective == "multiclass" else 1
    many = [v.but(ward=f"ward-{draw.randrange(draw.choice([4, 999]))}") for v in visits(TWO, 1200)]
    targets_N = (
        np.array([(v.age is None) + (v.ward == "ward-1") + draw.randrange(2) for v in many]) % 3
    )
    problem = boosting.Problem(
        cells(table(many, TWO), TWO),
        categorical(TWO),
        targets_N,
        np.zeros((1200, outputs)),
        objective,
    )
    forest = boosting.boost(problem, trained(TWO).recipe, 40, 1.0, Stream(0))

    coded_ND, vocabularies = boosting._coded(problem)
    assert [len(hashes) for hashes in vocabularies.values()] == [boosting.CATEGORIES]
    theirs = boosters[-1].predict(coded_ND, raw_score=True).reshape(1200, -1)
    assert np.ptp(theirs) > 1
    np.testing.assert_allclose(forest.scores(problem.cells_ND), theirs, atol=1e-12)


@pytest.mark.parametrize("schema", [TWO, THREE, VALUES])
@pytest.mark.parametrize("count", [1, 2, 60])
@pytest.mark.parametrize("alike", ["outcome", "features", "one class absent", "all but one"])
def test_poor_shards_still_answer(schema, count, alike):
    rows = visits(VALUES if schema is VALUES else TWO, count)
    first, other = (
        rows[0],
        9.0 if schema is VALUES else {"home": "stay", "stay": "home"}[rows[0].outcome],
    )
    rows = {
        "outcome": [v.but(outcome=first.outcome) for v in rows],
        "features": [v.but(age=None, ward="", day=first.day) for v in rows],
        "one class absent": rows,
        "all but one": [*(v.but(outcome=first.outcome) for v in rows), first.but(outcome=other)],
    }[alike]
    answers = chain(schema, rows)[-1].predict(table(visits(schema, 20, seed=1), schema))
    assert np.isfinite(answers).all()
    if schema is not VALUES:
        assert (answers > 0).all()
        np.testing.assert_allclose(answers.sum(1), 1)
    if alike == "outcome":
        given = answers.ravel() if schema is VALUES else np.take(schema.classes, answers.argmax(1))
        assert set(given) == {first.outcome}


def test_a_slice_adds_trees_to_those_before_it():
    rows = visits(TWO, 400)
    first, second = chain(TWO, rows[:40], rows[40:])
    assert first.shards[0].digest() == chain(TWO, rows[:40], rows[40:90])[0].shards[0].digest()
    early, late = (one.shards[0].tensors["trees.value"] for one in (first, second))
    assert len(late) > len(early) > 0
    assert (late[: len(early)] == early).all()
    new = visits(TWO, 500, seed=1)
    truth = [TWO.classes.index(v.outcome) for v in new]
    before, after = (
        -np.log(m.predict(table(new, TWO))[range(500), truth]).mean() for m in (first, second)
    )
    assert after < 0.8 * before


def test_it_holds_no_text_of_a_category():
    rows = [v.but(ward=f"oncology-{v.ward}") for v in visits(TWO, 200)]
    (model,) = chain(TWO, rows)
    tensors = model.shards[0].tensors
    assert (tensors["trees.low"] == tensors["trees.high"]).any()
    assert b"oncology" not in model.to_bytes()


@pytest.mark.parametrize("schema", [TWO, THREE, VALUES])
def test_the_export_answers_as_the_model_does(schema):
    lone = chain(schema, visits(schema, 1))[-1]
    both = Ensemble(lone.recipe, schema, [*trained(schema).shards, *lone.shards])
    rows = table([v.but(ward=v.ward.replace("D", "new")) for v in visits(schema, 99, 1)], schema)
    session = onnxruntime.InferenceSession(to_onnx(both, int8=False))
    (answers,) = session.run(None, {"cells": cells(rows, schema)})
    np.testing.assert_allclose(answers, both.predict(rows), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("next", lambda t: t * 0),
        ("next", lambda t: t + len(t)),
        ("next", lambda t: t.astype(np.float32)),
        ("next", lambda t: t[:-1]),
        ("next", lambda t: np.minimum(np.arange(len(t), dtype=np.int32) + 1, len(t) - 1)),
        ("roots", lambda t: t - 1),
        ("roots", lambda t: t[1:]),
        ("cell", lambda t: t + 1_000_000),
        ("cell", lambda t: t - 1),
        ("high", lambda t: t * -1),
        ("value", lambda t: np.append(t[:-1], np.nan)),
        ("start", lambda t: t[:1]),
        ("start", lambda t: t * np.nan),
    ],
)
def test_a_damaged_download_is_refused(tmp_path, name, damage):
    model = trained(THREE)
    tensors = model.shards[0].tensors
    damaged = Checkpoint(tensors | {f"trees.{name}": damage(tensors[f"trees.{name}"])})
    (file := tmp_path / "model").write_bytes(Ensemble(model.recipe, THREE, [damaged]).to_bytes())
    with pytest.raises(ModelFileError, match="damaged"):
        apple.load(file)


def test_a_download_predicts_without_lightgbm_or_torch(tmp_path):
    (tmp_path / "model").write_bytes(trained(TWO).to_bytes())
    script = (
        "import apple, sys; row = {'age': 88, 'ward': 'A', 'day': '2025-01-05'}; "
        "(one,) = apple.load('model').predict(row); "
        "print(one.class_, {'lightgbm', 'torch'} & set(sys.modules))"
    )
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert said.strip() == "stay set()"


@pytest.mark.parametrize(
    "choice", [{"depth": 0}, {"depth": 17}, {"learning_rate": 2}, {"epochs": 3}]
)
def test_settings_that_do_not_fit_are_refused(choice):
    with pytest.raises(RecipeError, match=next(iter(choice)).replace("_", ".")):
        write_out(RecipeChoices(arch="trees", **choice), TWO, 1)
