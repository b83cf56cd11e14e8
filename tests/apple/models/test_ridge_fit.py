import hashlib
from fractions import Fraction

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge as Reference

from apple.data.options import ReadOptions
from apple.data.reading import File, read_records
from apple.data.schema import Column, Schema
from apple.errors import RecipeError
from apple.graph.plan import Shard, Stage
from apple.models.architecture import Lesson, architecture
from apple.models.defaults import write_out
from apple.models.ensemble import Ensemble
from apple.models.exporting import to_onnx
from apple.models.features import targets
from apple.models.ridge import digits
from apple.models.ridge.calibration import calibrate
from apple.models.ridge.solving import solve
from apple.recipe import RecipeChoices
from tests.support import patients
from tests.support.twins import DEVICES

TEXT = Schema(kind="text", task="classify", target="y", text_column="text", classes=("a", "b"))


def ridge(schema, **settings):
    return architecture(write_out(RecipeChoices(arch="ridge", **settings), schema, 1), schema)


def fit(model, rows, device="cpu", cores=1):
    stage = Stage(b"", Shard("public", 0), 0, None, len(rows))
    lesson = Lesson(stage, None, model.encode(rows, device), targets(rows, model.schema), cores)
    return model.train([lesson], device)[0]


def predictions(model, learned, rows):
    return model.predict(learned.checkpoint, model.encode(rows))


def records(**columns):
    rows = pa.table(columns)
    digests = [hashlib.md5(repr(row).encode()).digest() for row in rows.to_pylist()]
    return rows.append_column("digest", pa.array(digests, pa.binary(16)))


def visits(folder, count, task="classify"):
    schema = patients.schema(task=task)
    file = File.at(patients.write(folder / "north", patients.visits(count, task=task)))
    return schema, next(read_records([file], schema, ReadOptions(), purpose="add"))


def images(count, shape):
    """Whole, so that the sums are as large as they can be."""
    pixels = np.random.default_rng(0).choice([0, 255], (count, np.prod(shape))).astype(np.uint8)
    schema = Schema(kind="image", task="classify", image_shape=shape, classes=("a", "b"))
    column = pa.array(map(bytes, pixels), pa.binary(pixels.shape[1]))
    return schema, records(image=column, target=["a", "b"] * (count // 2))


def texts():
    return TEXT, records(text=["Win £100 NOW", "", "до завтра", "ok\nlar"], target=list("abba"))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=5))
def test_digits_spell_any_number_exactly(numbers):
    spelled = digits.spelled(np.array(numbers)[:, None], np.array([53]))
    for number, values in zip(numbers, spelled.values_NT.tolist(), strict=True):
        by_name = dict(zip(spelled.names_T.tolist(), values, strict=True))
        assert by_name.pop(0, 0) == (not np.isnan(number))
        total = sum(value * Fraction(128) ** (n - digits.ONES) for n, value in by_name.items())
        assert total == Fraction(np.nan_to_num(number))


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_amending_gives_the_bytes_of_a_training_in_any_order_and_on_any_cores(tmp_path, task):
    schema, rows = visits(tmp_path, 4000, task)
    rows, model = pa.concat_tables([rows, rows[:50]]), ridge(schema, buckets=48)
    before = fit(model, rows[:-300])
    amended = model.amend(before.sums, rows[-300:], rows[:20], "cpu", 1)
    anew = fit(model, rows[20:].take(np.arange(len(rows) - 20)[::-1]), cores=3)
    assert amended.checkpoint.digest() == anew.checkpoint.digest() != before.checkpoint.digest()
    assert amended.loss == anew.loss


def test_the_weights_and_the_scores_without_each_row_are_those_of_scikit_learn():
    schema, rows = images(30, (6, 6, 1))
    model = ridge(schema, filters=(2, 3))
    sums = model._sums(rows, "cpu", 1)
    solution = solve(sums, sums.sample, 2, [500.0])
    inputs, wanted = sums.sample.features_MD[:, 1:].astype(float), np.eye(2)[sums.sample.targets_M]

    assert np.allclose(solution.weights_WC[1:], Reference(alpha=500).fit(inputs, wanted).coef_.T)
    without_first = Reference(alpha=500).fit(inputs[1:], wanted[1:]).predict(inputs[:1])
    assert np.allclose(solution.unseen_MC[0], without_first, atol=1e-3)


@pytest.mark.parametrize(("size", "offset"), [(1e-200, 0), (1, 1e4), (1e200, 0)])
def test_a_straight_line_is_learned_from_few_rows_at_any_scale(size, offset):
    schema = Schema(task="regress", target="y", columns=(Column(name="x", type="number"),))
    x = np.random.default_rng(0).normal(size=250)
    rows = records(**{"x.x": (x + offset) * size, "target": (3 * x + offset) * size})
    model = ridge(schema, buckets=48)
    answers = predictions(model, fit(model, rows[:200]), rows[200:]).ravel() / size
    assert np.abs(answers - offset - 3 * x[200:]).mean() < 0.15


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("task", ["classify", "regress"])
def test_a_handful_of_rows_gives_finite_answers(tmp_path, task, count):
    schema, rows = visits(tmp_path, 20, task)
    model = ridge(schema, buckets=48)
    learned = fit(model, rows[:count])
    assert np.isfinite(predictions(model, learned, rows)).all()
    assert np.isfinite(learned.loss)


def test_calibration_finds_the_true_chances_behind_timid_scores():
    draw = np.random.default_rng(0)
    chance = draw.uniform(size=4000)
    truth = (draw.uniform(size=4000) < chance).astype(int)
    timid = np.sqrt(chance) / (np.sqrt(chance) + np.sqrt(1 - chance))
    scores = np.stack([1 - timid, timid], 1)
    found, _ = calibrate(scores, truth, np.full(4000, 1 / 4000))
    assert np.abs(found.probabilities(scores)[:, 1] - chance).mean() < 0.02
    assert np.abs(timid - chance).mean() > 0.07


def test_a_rare_class_gets_probabilities_of_its_own_size():
    schema = Schema(target="y", classes=("a", "b"), columns=(Column(name="x", type="number"),))
    draw = np.random.default_rng(0)
    x = draw.normal(size=30_000)
    chance = 1 / (1 + np.exp(7.5 - 2 * x))
    rows = records(**{"x.x": x, "target": np.where(draw.uniform(size=len(x)) < chance, "b", "a")})
    model = ridge(schema, buckets=48)
    given = predictions(model, fit(model, rows), rows)[:, 1]
    assert given.mean() == pytest.approx(chance.mean(), rel=0.3)


def test_coming_and_going_at_a_threshold_of_the_sample_needs_no_full_build(tmp_path):
    schema, rows = visits(tmp_path, 3400, "regress")
    model = ridge(schema, buckets=12)
    for count in range(1300, 3400, 300):
        assert model.amend(fit(model, rows[:count]).sums, rows[:0], rows[:300], "cpu", 1)


def test_a_sample_that_runs_short_asks_for_a_full_build(tmp_path):
    schema, rows = visits(tmp_path, 3400, "regress")
    model = ridge(schema, buckets=12)
    assert model.amend(fit(model, rows).sums, rows[:0], rows[:2400], "cpu", 1) is None


def test_a_penalty_that_is_too_small_fails_only_where_it_is_the_only_one(tmp_path):
    schema, rows = visits(tmp_path, 10)
    assert fit(ridge(schema, buckets=48, penalties=(1e-30, 10)), rows).checkpoint.records == 10
    with pytest.raises(RecipeError, match="larger --penalties"):
        fit(ridge(schema, buckets=48, penalties=(1e-30,)), rows)


def test_a_setting_that_it_lacks_is_answered_with_those_that_have_it():
    with pytest.raises(RecipeError, match=r"no setting epochs.*--arch linear or mlp"):
        write_out(RecipeChoices(epochs=3), patients.schema(), 1, ridge(patients.schema()).recipe)


def test_it_is_not_sure_of_labels_that_it_has_only_learned_by_heart():
    schema, rows = images(200, (8, 8, 1))
    model = ridge(schema, filters=(4, 16), penalties=(0.01,))
    assert predictions(model, fit(model, rows[:150]), rows[150:]).max(1).mean() < 0.85


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", [(28, 28, 1), (70, 33, 3), (1, 5, 3)])
def test_an_image_has_the_same_features_in_any_batch_and_on_any_device(device, shape):
    schema, rows = images(20, shape)
    model = ridge(schema, filters=(64, 8))
    together = model.features(rows, device)
    assert together.any(1).all()
    assert np.array_equal(together[7:8], model.features(rows[7:8], "cpu"))
    assert fit(model, rows, device).sums.digest() == fit(model, rows).sums.digest()


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("kind", ["classify", "regress", "image", "text"])
def test_onnx_runtime_gives_its_answers(tmp_path, kind, int8):
    schema, rows = (
        images(20, (70, 33, 3))
        if kind == "image"
        else texts()
        if kind == "text"
        else visits(tmp_path, 100, kind)
    )
    model = ridge(schema, **{"filters": (4, 4)} if kind == "image" else {"buckets": 48})
    shards = [fit(model, part).checkpoint for part in (rows[:3], rows[1:])]
    ensemble = Ensemble(model.recipe, schema, shards)
    session = onnxruntime.InferenceSession(to_onnx(ensemble, int8))
    (answers,) = session.run(None, model.onnx_inputs(model.encode(rows)))
    assert np.allclose(answers, ensemble.predict(rows), atol=0.03 if int8 else 1e-4)


def test_stored_models_depend_on_these_features(tmp_path):
    def digest(schema, rows):
        return hashlib.sha256(ridge(schema).features(rows, "cpu").tobytes()).hexdigest()[:16]

    assert digest(*visits(tmp_path, 6)) == "46dd217370922e8f"
    assert digest(*images(2, (40, 28, 3))) == "682f9d9adc02c8df"
    assert digest(*texts()) == "12f7437e98d113ae"


@pytest.mark.parametrize(
    ("schema", "named", "arch"),
    [
        (patients.schema(), {}, "ridge"),
        (patients.schema(), {"shards": 4}, "mlp"),
        (patients.schema(), {"epochs": 4}, "mlp"),
        (images(2, (4, 4, 1))[0], {"hidden": (16, 16)}, "mlp"),
        (TEXT, {"shards": 4}, "ridge"),
        (TEXT, {"backbone": "some/encoder"}, "ridge"),
        (TEXT, {"backbone": "some/encoder", "shards": 4}, "mlp"),
    ],
)
def test_it_is_the_default_until_a_setting_speaks_for_another(schema, named, arch):
    assert write_out(RecipeChoices(**named), schema, 1).arch == arch


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ({"slices": 2}, "no use for slices"),
        ({"penalties": ()}, "penalty"),
        ({"buckets": 2}, "3 to"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(named, cause):
    with pytest.raises(RecipeError, match=cause):
        ridge(patients.schema(), **named)
