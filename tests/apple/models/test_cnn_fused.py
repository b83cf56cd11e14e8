"""`cnn` on its own kernels: the same network, data and checkpoint as when it trains as a module."""

import numpy as np
import pyarrow as pa
import pytest

from apple.data import rows as fields
from apple.errors import RecipeError
from apple.graph.plan import Shard, Slice, plan
from apple.models.build import Work, build
from apple.models.cnn.model import Cnn
from apple.streams import Stream
from apple.students.soft import soft_trainer
from apple_kernels import cnn, gemm
from apple_kernels.cnn import reference
from tests.kernels.hopper import on_hopper
from tests.support.nets import AUGMENTED, Unfused, network, pictures, train


def assert_close(net, shard, got, expected, most):
    """By how far each tensor has moved from the start."""
    start = net.start(Stream("weights", net.recipe.seed, Shard("public", shard).stream(net.recipe)))
    assert got.tensors.keys() == expected.tensors.keys()
    for name, tensor in expected.tensors.items():
        own = got.tensors[name]
        assert (own.dtype, own.shape) == (tensor.dtype, tensor.shape), name
        gap = np.linalg.norm(own - tensor)
        assert gap <= (name in start and most) * np.linalg.norm(tensor - start.get(name, 0)), name


def table(pixels, labels):
    images = [image.tobytes() for image in pixels]
    own = pa.array(images, pa.binary(len(images[0])))
    return pa.table({fields.IMAGE: own, fields.DIGEST: images, fields.TARGET: labels.astype(str)})


@pytest.fixture
def by_reference(monkeypatch):
    """The kernels' reference in their place, so that what feeds them is tested with no GPU."""
    monkeypatch.setattr(gemm, "runs_here", lambda: True)
    monkeypatch.setattr(cnn, "most_runs", lambda *_: 2)

    def in_float32(net, optimizer, _, runs):
        results = (reference.train(net, optimizer, run) for run in runs)
        return [cnn.Trained(result.state_P.float(), result.loss) for result in results]

    monkeypatch.setattr(cnn, "train", in_float32)


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_the_kernels_reference_trains_the_module(task, by_reference):
    net = network(task, arch="cnn", dropout=0.0, shift=0, warp=0, proximal=0.1)
    pairs = zip(train(net, range(3), "cuda"), train(net, range(3)), strict=True)
    for shard, (got, expected) in enumerate(pairs):
        assert_close(net, shard, got, expected, 0.01)


def test_weights_of_another_shape_are_refused():
    other = network(arch="cnn", hidden=(8, 9)).start(Stream("test"))
    with pytest.raises(RecipeError, match="do not fit the module"):
        network(arch="cnn")._fused.flat(other)


def test_what_the_kernels_do_not_know_trains_as_a_module(by_reference):
    plain = network(arch="cnn")
    assert plain._fuses("cuda")
    assert soft_trainer(plain.recipe, plain.schema)._fuses("cuda")
    assert not plain._fuses("cpu")
    assert not network(arch="cnn", kind=Unfused)._fuses("cuda")
    assert not network(arch="cnn", hidden=(8, 600))._fuses("cuda")
    assert not Cnn(plain.recipe.model_copy(update={"epsilon": 1.0}), plain.schema)._fuses("cuda")


@on_hopper
def test_a_successor_among_others_is_its_twin_built_alone():
    net = network(arch="cnn", shards=3, slices=3, **AUGMENTED)

    def work(shard, forgotten=0, clean=()):
        parts = [table(*pictures(30 + 11 * shard, 3 * shard + place)) for place in range(3)]
        parts[1] = parts[1][forgotten:]
        own = Shard("public", shard)
        slices = [Slice(own, place, b"", len(part)) for place, part in enumerate(parts)]
        (stages,) = plan(net.recipe, net.schema, slices)
        return Work(stages[len(clean) :], clean[-1] if clean else None, parts)

    def chain(*wanted):
        outputs = (one for step in build(net.recipe, net.schema, wanted, "cuda") for one in step)
        return [one.checkpoint for one in outputs if one.stage.shard.index == 1]

    before = chain(work(0), work(1), work(2))
    successor, twin = chain(work(2), work(1, 1, before[:1])), chain(work(1, 1))
    assert successor[-1].digest() == twin[-1].digest() != before[-1].digest()


@on_hopper
@pytest.mark.parametrize("task", ["classify", "regress"])
def test_the_kernels_learn_what_the_module_does(task):
    settings = {"arch": "cnn", "dropout": 0.0, "learning_rate": 1e-3, "min_steps": 0, **AUGMENTED}
    fused, module = (network(task, kind=kind, **settings) for kind in (Cnn, Unfused))
    assert fused.backend("cuda").name == "fused"
    assert fused.backend("cuda").fingerprint != module.backend("cuda").fingerprint
    assert_close(fused, 0, *train(fused, device="cuda"), *train(module, device="cuda"), 0.5)
