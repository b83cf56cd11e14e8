"""The trainer for torch modules, through `cnn`, `resnet` and `vit`."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from apple.errors import RecipeError
from apple.models.checkpoint import Checkpoint
from apple.models.cnn.model import Cnn
from apple.models.ensemble import Ensemble
from apple.models.exporting import to_onnx
from apple.models.nets import state
from apple.repeatable import seeded
from apple.streams import Stream
from apple_kernels import gemm
from tests.support.nets import (
    AUGMENTED,
    DEVICES,
    SHAPE,
    TINY,
    Unfused,
    examples_of,
    network,
    pictures,
    train,
)


def digests(checkpoints):
    return [checkpoint.digest() for checkpoint in checkpoints]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("arch", TINY)
def test_a_shard_has_the_same_bits_alone_as_among_others(arch, device):
    shards = range(12 if device == "cuda" else 3)
    net = network(arch=arch, **AUGMENTED)
    together = digests(train(net, shards, device))
    on_gpu = "fused" if (arch, device) == ("cnn", "cuda") and gemm.runs_here() else "graphs"
    assert net.backend(device).name == {"cpu": "cpu", "cuda": on_gpu}[device]
    assert len(set(together)) == len(shards)
    for shard in (1, shards[-1]):
        torch.manual_seed(shard)
        alone = train(network(arch=arch, **AUGMENTED), [shard], device)
        assert digests(alone) == [together[shard]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("task", ["classify", "regress"])
@pytest.mark.parametrize("arch", TINY)
def test_it_learns_and_answers_each_row_on_its_own(arch, task, device):
    net = network(task, arch=arch, epochs=20, learning_rate=0.01)
    (checkpoint,), (pixels, labels) = train(net, device=device), pictures(30, seed=99)
    answers = net.predict(checkpoint, examples_of(pixels))
    if task == "classify":
        assert (answers.argmax(1) == labels).mean() > 0.9
    else:
        assert np.abs(answers[:, 0] - 100 * labels).mean() < 25
    alone = net.predict(checkpoint, examples_of(pixels[7:8]))
    np.testing.assert_allclose(alone, answers[7:8], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"shift": 1}, {"flip": True}, {"warp": 0.1}, {"dropout": 0.2}]
)
def test_each_source_of_randomness_reaches_the_weights(change):
    assert digests(train(network(arch="cnn", **change))) != digests(train(network(arch="cnn")))


def test_an_image_is_moved_by_every_shift_in_reach_and_no_other():
    net, pixels = network(arch="cnn", shift=2, flip=True), torch.zeros(1, *SHAPE, dtype=torch.uint8)
    pixels[0, 4, 2] = 1
    draws = torch.from_numpy(Stream("test").bits(1000 * net.draws, 62)).view(1000, -1)
    moved, _ = net.batch((pixels, torch.zeros(1)), torch.zeros(1000, dtype=torch.int64), draws)
    places = {(y, x) for _, y, x in moved[..., 0].nonzero().tolist()}
    assert places == {(y, x) for y in range(2, 7) for x in (*range(5), *range(7, 12))}


def test_a_warp_leaves_half_of_the_images_sharp_and_the_middle_in_place():
    net = network(arch="cnn", shape=(21, 41, 1), shift=0, warp=0.2)
    pixels = torch.zeros(1, 21, 41, 1, dtype=torch.uint8)
    pixels[0, 10, 20] = pixels[0, 9:12, 34:37] = 255
    draws = torch.from_numpy(Stream("test").bits(400 * net.draws, 62)).view(400, -1)
    warped, _ = net.batch((pixels, torch.zeros(1)), torch.zeros(400, dtype=torch.int64), draws)
    assert 160 < (warped == pixels).flatten(1).all(1).sum() < 240
    assert (warped[:, 10, 20] > 250).all()
    # 15 pixels from the middle, a fifth moves a spot up or down by 3, and a stretch adds to that.
    heights = warped[:, :, 28:, 0].sum(2).argmax(1) - 10
    assert 3 <= heights.abs().max() <= 6


@pytest.mark.parametrize("task", ["classify", "regress"])
@pytest.mark.parametrize("arch", TINY)
def test_the_onnx_form_gives_the_same_answers(arch, task):
    net = network(task, arch=arch, learning_rate=0.03)
    shards, examples = train(net), examples_of(pictures(5)[0])
    expected, sizes = net.predict(shards[0], examples), []
    for int8, gap in ((False, 1e-5), (True, 0.03)):
        exported = to_onnx(Ensemble(net.recipe, net.schema, shards), int8)
        (answers,) = onnxruntime.InferenceSession(exported).run(None, net.onnx_inputs(examples))
        np.testing.assert_allclose(answers, expected, atol=gap * np.abs(expected).max())
        sizes.append(len(exported))
    assert sizes[1] < sizes[0]


def test_the_generator_takes_more_of_a_stream_than_a_seed():
    class Late(Stream):
        def bits(self, count, width):
            bits = super().bits(count, width)
            bits[300] ^= 1 << 31
            return bits

    draws = []
    for stream in (Stream("same"), Stream("same"), Late("same")):
        with seeded(stream):
            draws.append(torch.rand(1000).tolist())
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize("device", DEVICES)
def test_a_divergence_is_an_error_that_leaves_torch_as_it_was(device):
    def settings():
        return (
            torch.are_deterministic_algorithms_enabled(),
            torch.backends.cudnn.deterministic,
            torch.backends.cuda.matmul.fp32_precision,
            torch.backends.cuda.cudnn_sdp_enabled(),
            torch.get_num_threads(),
            torch.get_rng_state().tolist(),
        )

    before = settings()
    with pytest.raises(RecipeError, match="lower --learning-rate"):
        train(network(arch="cnn", learning_rate=1e30), device=device)
    assert settings() == before


def test_threads_that_predict_at_once_get_their_own_shard():
    shards, examples = train(network(arch="cnn"), range(2)), examples_of(pictures(8)[0])
    net = network(arch="cnn")
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda shard: net.predict(shard, examples), shards * 20))
    expected = [net.predict(shard, examples) for shard in shards]
    assert np.abs(expected[0] - expected[1]).max() > 0.01
    np.testing.assert_allclose(answers, expected * 20, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_a_frozen_part_is_shared_unchanged_and_not_stored(device):
    frozen = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).requires_grad_(False)
    before = Checkpoint(state.saved(state.tensors_of(frozen))).digest()

    class Adapted(Cnn):
        shares_frozen = True

        def module(self):
            head = nn.Flatten(), nn.Linear(4 * 7 * 10, 3), nn.BatchNorm1d(3)
            return nn.Sequential(state.replica(frozen), *head)

    net = network(arch="cnn", kind=Adapted)
    _, second = train(net, range(2), device)
    assert digests(train(network(arch="cnn", kind=Adapted), [1], device)) == [second.digest()]
    assert "module.3.running_mean" in second.tensors
    assert not [name for name in second.tensors if name.startswith("module.0.")]
    assert Checkpoint(state.saved(state.tensors_of(frozen))).digest() == before
    assert net.loaded(second)[0][0].weight.data_ptr() == frozen[0].weight.data_ptr()


@pytest.mark.parametrize("shape", [(2, 2, 1), (3, 40, 3), (70, 65, 1)])
@pytest.mark.parametrize("arch", TINY)
def test_the_defaults_fit_any_shape(arch, shape, monkeypatch):
    monkeypatch.setitem(TINY, arch, {})
    net = network(arch=arch, shape=shape)
    start = Checkpoint(net.start(Stream("test")))
    assert net.predict(start, examples_of(pictures(2, shape=shape)[0])).shape == (2, 3)


@pytest.mark.parametrize(
    ("choices", "remedy"),
    [
        ({"arch": "cnn", "shape": (1, 5, 1)}, "too small.*Choose --arch mlp"),
        ({"arch": "resnet", "hidden": (8,) * 4}, "too small.*needs 16 pixels.*fewer widths"),
        ({"arch": "resnet", "depth": 0}, "Raise `depth`"),
        ({"arch": "cnn", "hidden": ()}, "a count of channels"),
        ({"arch": "cnn", "batch_size": 1}, "Raise --batch-size"),
        ({"arch": "cnn", "shift": 9}, "Lower `shift`"),
        ({"arch": "vit", "patch": 10}, "too small.*Lower `patch`"),
        ({"arch": "vit", "heads": 3}, "a multiple of `heads`"),
        ({"arch": "vit", "hidden": (8, 8)}, "one number"),
    ],
)
def test_settings_that_cannot_work_are_refused(choices, remedy):
    with pytest.raises(RecipeError, match=remedy):
        network(**choices)


@pytest.mark.gpu
def test_a_captured_step_learns_what_an_eager_one_does():
    class Eager(Cnn):
        def specimen(self):
            return None

    nets = [network(arch="cnn", kind=kind, dropout=0.0, shift=1) for kind in (Unfused, Eager)]
    assert [net.backend("cuda").name for net in nets] == ["graphs", "eager"]
    (captured,), (eager,) = (train(net, device="cuda") for net in nets)
    for name, tensor in eager.tensors.items():
        np.testing.assert_allclose(captured.tensors[name], tensor, atol=1e-3, err_msg=name)


@pytest.mark.gpu
def test_a_lane_keeps_nothing_of_its_stage_and_goes_with_its_net():
    def held_after(shard):
        net = network(arch="cnn", kind=Unfused)
        train(net, [shard], "cuda")
        (lane,) = net._lanes._lanes
        descent = lane.descent
        tensors = [*lane.batches, *descent.own.values(), *descent.means, descent.total]
        return [tensor.tolist() for tensor in tensors]

    gc.collect()
    gc.disable()
    try:
        assert held_after(0) == held_after(1)
        assert not [one for one in gc.get_objects() if type(one) is torch.cuda.CUDAGraph]
    finally:
        gc.enable()
