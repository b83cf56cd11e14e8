"""Exports and downloads, used with no registry, and what a forget does to them."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import onnx
import onnxruntime
import pytest

import apple
from apple.errors import AppleError
from apple_clients import Client
from apple_clients.cli import main
from apple_clients.errors import ApiError
from tests.support import patients
from tests.support.registry import ROW, SMALL, fresh_registry
from tests.support.residue import open_blobs

TINY = SMALL | {"shards": 2, "slices": 1}
ODD_ROWS = [
    ROW,
    {"age": None, "ward": None, "day": None},
    {"age": 1e300, "ward": "never seen", "day": "1999-12-31"},
    {"AGE": -4, "Ward": "B", "day": "2025-03-01", "note": "no feature"},
]
ROWS = patients.visits(90)
OPEN = [row for row in ROWS if row.source != "east"]


@pytest.fixture(scope="module")
def shared(crew, tmp_path_factory):
    """Visits of two labels, and a model of them for each task."""
    with fresh_registry(crew) as registry:
        registry.add_visits(OPEN)
        registry.add_visits([row for row in ROWS if row not in OPEN], label="secret")
        registry.train("risk", "visits", **TINY | {"hidden": (32, 16)})
        registry.train("plain", "visits", **TINY | {"arch": "linear", "hidden": ()})
        values = patients.visits(60, task="regress")
        registry.add_visits(values, patients.schema(task="regress"), "values")
        registry.train("value", "values", **TINY)

        pixels = np.random.default_rng(0).integers(0, 256, (40, 5, 4, 3), np.uint8)
        registry.pictures = tmp_path_factory.mktemp("pictures") / "pictures.npz"
        np.savez(registry.pictures, images=pixels, labels=np.arange(40) % 3)
        registry.add("pictures", registry.pictures)
        registry.train("seen", "pictures", **TINY)
        yield registry


def run(path, inputs):
    (answers,) = onnxruntime.InferenceSession(path).run(None, inputs)
    return answers


def figures(predictions):
    return np.array([list((p.probabilities or {"": p.value}).values()) for p in predictions])


def assert_same(offline, served):
    """But for the last bits of a float32, which change with the number of threads."""
    assert [(p.id, p.class_) for p in offline] == [(p.id, p.class_) for p in served.predictions]
    np.testing.assert_allclose(figures(offline), figures(served.predictions), atol=1e-6)


def query(registry, statement):
    with closing(sqlite3.connect(registry.home / "registry.db")) as database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize("model", ["risk", "plain", "value", "seen"])
def test_onnx_runtime_answers_as_the_service_does(shared, model, tmp_path):
    given, path = shared.pictures if model == "seen" else ODD_ROWS, tmp_path / "model.onnx"
    served = figures(shared.predict(model, given).predictions)
    for int8, tolerance in ((False, 1e-5), (True, 0.03)):
        shared.export(model, path, int8)
        onnx.checker.check_model(path, full_check=True)
        assert ("MatMulInteger" in {node.op_type for node in onnx.load(path).graph.node}) == int8
        inputs = apple.encoder(path).encode(given)
        answers = run(path, inputs)
        np.testing.assert_allclose(answers, served, rtol=tolerance, atol=tolerance)
        alone = run(path, {name: values[:1] for name, values in inputs.items()})
        np.testing.assert_allclose(alone, answers[:1], atol=1e-6)


def test_images_go_in_as_raw_pixels(shared, tmp_path):
    shared.export("seen", tmp_path / "model.onnx")
    answers = run(tmp_path / "model.onnx", {"pixels": np.load(shared.pictures)["images"]})
    served = shared.predict("seen", shared.pictures).predictions
    np.testing.assert_allclose(answers, figures(served), atol=1e-5)


@pytest.mark.parametrize("model", ["risk", "value"])
def test_a_download_predicts_as_the_service_does(shared, model, tmp_path):
    loaded = apple.load(shared.download(model, tmp_path / "model.safetensors"))
    rows = [*ODD_ROWS, {"age": np.float32("nan"), "ward": "A", "day": ROWS[0].day}]
    assert_same(loaded.predict(rows), shared.predict(model, rows))
    assert_same(loaded.predict(ROW), shared.predict(model, ROW))

    folder = patients.files(tmp_path / "new", ROWS[:20])[0].parent
    assert_same(loaded.predict(folder), shared.predict(model, folder))
    (bare := tmp_path / "bare.txt").write_text("B|61,5|03/02/2025\nC|none|04/02/2025\n")
    options = {"columns": ["ward", "age", "day"], "delimiter": "|", "decimal": ","}
    options |= {"date_order": "dmy", "missing": {"age": ["none"]}}
    assert_same(loaded.predict(bare, **options), shared.predict(model, bare, **options))


def test_a_download_predicts_images(shared, tmp_path):
    loaded = apple.load(shared.download("seen", tmp_path / "model.safetensors"))
    for given in (shared.pictures, {"image": np.load(shared.pictures)["images"][0]}):
        assert_same(loaded.predict(given), shared.predict("seen", given))


def test_an_export_is_built_once_and_each_download_is_recorded(shared, tmp_path):
    before = len(query(shared, "SELECT * FROM download"))
    first = shared.export("plain", tmp_path / "first", int8=True)
    assert shared.export("plain:1", tmp_path / "second", int8=True) == first
    assert shared.job(first.job).result.bytes == (tmp_path / "second").stat().st_size
    downloads = query(shared, "SELECT form, labels FROM download ORDER BY id")[before:]
    assert downloads == [("onnx-int8", '["internal", "secret"]')] * 2


def test_a_reader_exports_what_a_twin_with_only_its_labels_would(shared, crew, tmp_path):
    whole = shared.export("risk", tmp_path / "whole")
    with Client(shared.server.url, shared.create_token("partly", "reader").token) as reader:
        part = reader.export("risk", tmp_path / "part")
    assert (whole.labels, part.labels) == (["internal", "secret"], ["internal"])
    with fresh_registry(crew) as twin:
        twin.fit(OPEN, **TINY | {"hidden": (32, 16)})
        twin.export("risk", tmp_path / "twin")
    assert (tmp_path / "part").read_bytes() == (tmp_path / "twin").read_bytes()

    outsider = shared.create_token("outside", "reader", ["public"]).token
    for method, rest in (("POST", ""), ("GET", ""), ("GET", "/file")):
        path = f"/models/risk/versions/1/exports/onnx{rest}"
        assert shared.http(method, path, outsider).status_code == 403


def test_requests_share_a_job_and_a_cancelled_one_is_started_again(shared, no_training, tmp_path):
    shared.train("late", "visits", **TINY)
    file = "/models/late/versions/1/exports/onnx/file"
    with no_training():
        started = shared.start_export("late")
        assert started.status == "building"
        assert shared.start_export("late") == started
        assert shared.http("GET", file).status_code == 404
        shared.cancel(started.job)
    assert shared.http("GET", file.removesuffix("/file")).json()["status"] == "failed"
    assert shared.export("late", tmp_path / "model.onnx").job > started.job


def test_a_forget_destroys_exports_and_the_next_are_the_twins(
    registry, crew, no_training, tmp_path
):
    gone = ROWS[0].patient
    registry.fit(ROWS, **TINY)
    registry.export("risk", tmp_path / "old")
    old = (tmp_path / "old").read_bytes()
    assert old in open_blobs(registry.home).values()

    with no_training():
        overtaken = registry.start_export("risk", int8=True)
        erasure = registry.forget("visits", subjects=[gone], wait=False)
        assert registry.http("GET", "/models/risk/versions/1/exports/onnx/file").status_code == 410
    registry.wait_for_erasure(erasure)
    with pytest.raises(AppleError, match="revoked"):
        registry.wait(overtaken.job)
    with pytest.raises(ApiError) as refusal:
        registry.export("risk:1", tmp_path / "old")
    assert (refusal.value.status, refusal.value.problem.successor) == (410, 2)
    assert not any(b"ensemble" in blob for blob in open_blobs(registry.home).values())
    stages = query(registry, "SELECT state, key, summary FROM stage WHERE kind = 'export'")
    assert stages == [("destroyed", None, None)]

    with fresh_registry(crew) as twin:
        twin.fit(patients.without(ROWS, gone)[::-1], **TINY)
        for int8 in (False, True):
            registry.export("risk", tmp_path / "new", int8)
            twin.export("risk", tmp_path / "twin", int8)
            assert (tmp_path / "new").read_bytes() == (tmp_path / "twin").read_bytes() != old


def test_the_command_writes_the_file(shared, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("APPLE_URL", shared.server.url)
    monkeypatch.setenv("APPLE_TOKEN", shared.server.token)
    path = tmp_path / "value.onnx"
    assert main(["export", "value", "-o", str(path), "--int8", "--json"]) == 0
    said = json.loads(capsys.readouterr().out)
    assert (said["form"], said["bytes"]) == ("onnx-int8", path.stat().st_size)
