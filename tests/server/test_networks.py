"""`cnn`, `resnet`, `vit` and a user's own module, through the service."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import apple
from apple_clients.errors import ErasureFailed, JobFailed
from apple_server.workers.crew import TRAINING, Crew
from apple_server.workers.pool import Pool
from tests.support import patients
from tests.support.nets import AUGMENTED, QUICK, TINY, offer, pictures
from tests.support.registry import fresh_registry
from tests.support.residue import checkpoint_digests, open_blobs
from tests.support.twins import DEVICES, forgets_exactly

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_module"
GATED = {"arch": "module", "module": "gated", "shards": 2, **QUICK}


@pytest.fixture
def add_pictures(tmp_path):
    for seed, source in enumerate(("kept", "gone")):
        pixels, labels = pictures(30, seed)
        np.savez(tmp_path / f"{source}.npz", images=pixels, labels=labels)

    def add(registry, whole):
        for source in ("gone", "kept") if whole else ("kept",):
            registry.add("data", tmp_path / f"{source}.npz", source=source)

    return add


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("arch", TINY)
def test_a_network_forgets_exactly(crew, add_pictures, tmp_path, arch, device):
    recipe = {"arch": arch, "shards": 2, **AUGMENTED, **QUICK, **TINY[arch]}
    download = tmp_path / "model.safetensors"
    download.write_bytes(
        forgets_exactly(crew, add_pictures, {"sources": ["gone"]}, device, **recipe)
    )
    assert len(apple.load(download).predict(tmp_path / "kept.npz")) == 30


def test_a_network_is_served_and_exported(registry, add_pictures, tmp_path):
    add_pictures(registry, False)
    registry.train("model", "data", arch="cnn", shards=2, **QUICK, **TINY["cnn"])
    served = registry.predict("model", tmp_path / "gone.npz").predictions
    registry.export("model", path := tmp_path / "model.onnx")
    inputs = apple.encoder(path).encode(tmp_path / "gone.npz")
    (answers,) = onnxruntime.InferenceSession(path).run(None, inputs)
    expected = [list(prediction.probabilities.values()) for prediction in served]
    np.testing.assert_allclose(answers, expected, atol=1e-5)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The example, installed by pip, and workers that can import it."""
    folder = tmp_path_factory.mktemp("example")
    source, site = shutil.copytree(EXAMPLE, folder / "source"), str(folder / "site")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--no-build-isolation", "--target", site, source], check=True)
    offer(Path(site), "theirs", ["own_generator"])
    with pytest.MonkeyPatch.context() as patch, closing(Crew(1)) as crew:
        patch.setenv("PYTHONPATH", site, prepend=os.pathsep)
        patch.syspath_prepend(site)
        yield crew, Path(site)


@pytest.mark.parametrize("device", DEVICES)
def test_an_own_module_forgets_exactly(installed, add_pictures, device):
    rows = patients.visits(60)

    def add_visits(registry, whole):
        kept = [row for row in rows if whole or row.source != "east"]
        registry.add_visits(kept, dataset="data")

    forgets_exactly(installed[0], add_visits, {"sources": ["east"]}, device, **GATED)
    forgets_exactly(installed[0], add_pictures, {"sources": ["gone"]}, device, **GATED)


def test_a_module_that_cannot_repeat_itself_trains_nothing(installed, add_pictures):
    with fresh_registry(installed[0]) as registry:
        add_pictures(registry, False)
        with pytest.raises(JobFailed, match="is refused: two runs with the same seed differ"):
            registry.train("model", "data", **GATED | {"module": "own_generator"})
        assert not checkpoint_digests(open_blobs(registry.home))
        assert registry.train("model", module="gated").version == 1


def test_a_forget_destroys_although_the_package_is_gone(installed, add_pictures, tmp_path):
    crew, site = installed
    with fresh_registry(crew) as registry, pytest.MonkeyPatch.context() as patch:
        add_pictures(registry, True)
        registry.train("model", "data", "cpu", **GATED)
        stages = registry.version("model").stages
        assert "; apple-example-nets 1.0; " in stages[0].fingerprint
        assert len(checkpoint_digests(open_blobs(registry.home))) == len(stages)

        patch.setenv("PYTHONPATH", os.environ["PYTHONPATH"].replace(str(site), str(tmp_path)))
        with closing(Pool(1, TRAINING)) as without:
            patch.setitem(crew.trainers, "cpu", without)
            with pytest.raises(ErasureFailed, match='No installed package offers a module "gated"'):
                registry.forget("data", sources=["gone"])
        assert not checkpoint_digests(open_blobs(registry.home))
