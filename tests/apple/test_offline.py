"""Files that `apple.load` and `apple.encoder` must refuse, and models at the edges of an export."""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy

import apple
from apple.data.schema import Column, Schema
from apple.errors import DataError
from apple.models.checkpoint import Checkpoint
from apple.models.defaults import write_out
from apple.models.ensemble import Ensemble
from apple.models.exporting import to_onnx
from apple.models.features import input_width
from apple.offline.opening import ModelFileError
from apple.recipe import RecipeChoices


def linear(*types, spread=2.0, **choices):
    columns = [Column(name=f"c{place}", type=kind) for place, kind in enumerate(types)]
    schema = Schema(columns=columns, classes=("no", "yes"))
    recipe = write_out(RecipeChoices(arch="linear", **choices), schema, 1)
    weight = np.random.default_rng(0).normal(0, 0.1, (input_width(recipe, schema), 2))
    tensors = {
        "records": np.array([5]),
        "numbers.center": np.ones(types.count("number")),
        "numbers.spread": np.full(types.count("number"), spread),
        "layers.0.weight": weight.astype(np.float32),
        "layers.0.bias": np.zeros(2, np.float32),
    }
    return Ensemble(recipe, schema, [Checkpoint(tensors)])


MODEL = linear("number", "category")


def rewritten(without=None, **changes):
    tensors = safetensors.numpy.load(MODEL.to_bytes())
    tensors.pop(without, None)
    description = json.loads(MODEL.metadata()["apple"]) | changes
    return safetensors.numpy.save(tensors, {"apple": json.dumps(description)})


REFUSED = {
    "empty": (b"", "not a file that `apple download` wrote"),
    "onnx": (to_onnx(MODEL, int8=False), "`apple.encoder` an export"),
    "foreign": (safetensors.numpy.save({"w": np.ones(2)}), "not a file that `apple download`"),
    "cut": (MODEL.to_bytes()[:-7], "damaged or cut short"),
    "tensor": (rewritten(without="shards.0.layers.0.bias"), "do not fit its recipe"),
    "shard": (rewritten(shards=2), "should hold 2 shards"),
    "newer": (rewritten(format=2), "format 2.*Upgrade APPLE"),
    "recipe": (rewritten(recipe={"arch": "forest"}), "upgrade APPLE"),
    "no records": (Ensemble(MODEL.recipe, MODEL.schema, []).to_bytes(), "no records"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_file_that_cannot_predict_is_refused_with_the_reason(case, tmp_path):
    content, reason = REFUSED[case]
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(ModelFileError, match=reason):
        apple.load(tmp_path / "model")


def test_what_is_no_export_has_no_encoder(tmp_path):
    with pytest.raises(ModelFileError, match="cannot be read"):
        apple.encoder(tmp_path / "model")
    for content in (b"", MODEL.to_bytes(), to_onnx(MODEL, int8=False)[:-40]):
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(ModelFileError, match="apple export"):
            apple.encoder(tmp_path / "model")


def test_bad_input_is_refused_with_the_reason(tmp_path):
    (tmp_path / "model").write_bytes(MODEL.to_bytes())
    model = apple.load(tmp_path / "model")
    assert model.predict([]) == []
    for given, options, reason in (
        (tmp_path / "absent.csv", {}, "absent.csv cannot be read"),
        ({"c0": "forty", "c1": "a"}, {}, "forty"),
        ({"c0": object(), "c1": "a"}, {}, "no value of a row"),
        ({"c0": 1, "c1": "a"}, {"delimeter": ";"}, "delimeter.*delimiter"),
        (np.zeros((2, 2)), {}, "rows as dicts"),
    ):
        with pytest.raises(DataError, match=reason):
            model.predict(given, **options)


EDGES = {
    "no number": linear("category"),
    "no bucket": linear("number", buckets=0),
    "a constant column": linear("number", spread=0.0),
}


@pytest.mark.parametrize("case", EDGES)
def test_an_export_matches_at_the_edges(case, tmp_path):
    rows = [{"c0": value} for value in (1, 3, None, -1e308)]
    (tmp_path / "model").write_bytes(EDGES[case].to_bytes())
    model = apple.load(tmp_path / "model")
    expected = [list(one.probabilities.values()) for one in model.predict(rows)]
    for int8, tolerance in ((False, 1e-6), (True, 5e-3)):
        session = onnxruntime.InferenceSession(to_onnx(EDGES[case], int8))
        (answers,) = session.run(None, model.encode(rows))
        np.testing.assert_allclose(answers, expected, atol=tolerance)


def test_importing_apple_loads_no_library():
    check = "import sys, apple; assert not {'numpy', 'onnx', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
