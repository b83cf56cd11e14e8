"""The trainer of convolutional networks, against autograd in float64."""

import gc
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import max_pool2d

from apple.models.nets.augmentation import DRAWS, moved, warped
from apple_kernels import cnn
from apple_kernels.cnn import Augmentation, ConvNet, Optimizer, Run, packing, reference
from apple_kernels.cnn.launch import Launch
from apple_kernels.cnn.plan import Plan, covers, padded
from apple_kernels.cnn.problem import check
from apple_kernels.cnn.program import program
from tests.kernels.hopper import needs_nvrtc, on_hopper

PLAIN, AUGMENTED = Augmentation(), Augmentation(shift=2, flip=True, warp=0.2)
CASES = {
    "small": (ConvNet((9, 12, 3), (8, 24), 3, "cross_entropy"), 7),
    "digits": (ConvNet((28, 28, 1), (16, 32, 64), 10, "cross_entropy"), 64),
    "least": (ConvNet((2, 2, 1), (3,), 3, "cross_entropy"), 5),
    "values": (ConvNet((13, 7, 2), (40, 5), 1, "squared_error"), 33),
    "soft": (ConvNet((6, 5, 1), (16,), 40, "soft_cross_entropy"), 8),
    "large": (ConvNet((75, 131, 3), (16, 32, 48, 128, 256), 37, "cross_entropy"), 6),
    "wide": (ConvNet((8, 9, 1), (512, 500), 100, "cross_entropy"), 9),
    "shallow": (ConvNet((61, 64, 1), (16,), 5, "cross_entropy"), 3),
}
SMALL, BATCH = CASES["small"]


def made_up(net, batch, steps=2, seed=0, rate=0.02):
    random = torch.Generator().manual_seed(seed)
    state_P, count = torch.randn(net.size, generator=random), batch + 3 + seed
    for index, tensor in enumerate(net.tensors(state_P)):
        tensor *= tensor[0].numel() ** -0.5 if tensor.dim() > 1 else 0.2
        tensor += tensor.dim() == 1 and index % 5 in (1, 4)
    targets = {
        "cross_entropy": torch.randint(net.outputs, (count,), generator=random),
        "soft_cross_entropy": (3 * torch.randn(count, net.outputs, generator=random)).softmax(1),
        "squared_error": torch.randn(count, generator=random),
    }
    return Run(
        state_P,
        torch.randint(256, (count, *net.image), generator=random, dtype=torch.uint8),
        targets[net.loss],
        torch.randint(count, (steps, batch), generator=random, dtype=torch.int32),
        torch.linspace(rate, rate / 2, steps),
        draws=3**80 + seed,
        noise=5**55 + seed,
    )


@pytest.fixture
def compare(monkeypatch):
    """The reference is given the kernels' pooled values, each checked against its own."""
    memories, results = [], Launch.results

    def keeping(launch, places_P):
        memories.append(launch.memory_RM[0].to("cpu", copy=True))
        return results(launch, places_P)

    def compare(net, optimizer, run):
        for steps in range(1, len(run.rates_T) + 1):
            first = replace(run, rows_TB=run.rows_TB[:steps], rates_T=run.rates_T[:steps])
            (got,) = cnn.train(net, optimizer, PLAIN, [first])
        levels = Plan(net, optimizer.batch_size).levels
        left = (memory[level["pooled"] :] for memory in memories for level in levels)
        expected = reference.train(net, optimizer, run, lambda _, maps: pooled(maps, next(left)))
        moves = (net.tensors(one.state_P.double() - run.state_P) for one in (got, expected))
        errors = [float((a - b).norm() / b.norm()) for a, b in zip(*moves, strict=True)]
        assert np.max(errors) < 0.02, str(np.round(errors, 4).tolist())
        assert got.loss == pytest.approx(expected.loss, rel=1e-3)

    monkeypatch.setattr(Launch, "results", keeping)
    return compare


def pooled(maps_BCHW, memory):
    largest, (batch, channels, height, width) = (
        max_pool2d(maps_BCHW, 2, ceil_mode=True),
        maps_BCHW.shape,
    )
    shape = (batch, *largest.shape[2:], padded(channels))
    bits = (
        memory[: 2 * math.prod(shape)]
        .view(torch.int16)
        .view(shape)[..., :channels]
        .permute(0, 3, 1, 2)
    )
    ys = torch.arange(0, height, 2)[:, None] + (bits >> 1 & 1)
    xs = torch.arange(0, width, 2) + (bits & 1)
    chosen = maps_BCHW.flatten(2).gather(2, (ys * width + xs).flatten(2)).view_as(largest)
    values = (bits & ~3).view(torch.float16)
    for own in (chosen, values):
        assert (own - largest).abs().max() < 0.01 * largest.abs().max()
    return chosen + (values - chosen).detach()


@on_hopper
@pytest.mark.parametrize("case", CASES)
def test_a_step_agrees_with_float64(case, compare):
    """With so large an epsilon, a weight's move is its gradient and not only the sign."""
    net, batch = CASES[case]
    optimizer = Optimizer(batch, dropout=0.25, temperature=2, epsilon=10)
    compare(net, optimizer, made_up(net, batch, 1, rate=10))


@on_hopper
@pytest.mark.parametrize(
    "settings", [{}, {"weight_decay": 3}, {"proximal": 3}, {"dropout": 0.4, "betas": (0.5, 0.7)}]
)
def test_several_steps_agree_with_float64(settings, compare):
    compare(SMALL, Optimizer(BATCH, epsilon=0.01, **settings), made_up(SMALL, BATCH, 6, rate=5e-3))


@on_hopper
@pytest.mark.parametrize("case", ["small", "large"])
@pytest.mark.parametrize("changes", [replace(AUGMENTED, warp=0), Augmentation(1), AUGMENTED])
def test_it_augments_as_the_other_networks_do(case, changes):
    net, batch = CASES[case]
    optimizer, run = Optimizer(batch, epsilon=10), made_up(net, batch, 3, rate=1e-2)
    rows_M = run.rows_TB.flatten().long()
    words_MK = np.random.Philox(key=run.draws).random_raw((len(rows_M), DRAWS))
    draws_MK = torch.from_numpy((words_MK >> np.uint64(2)).astype(np.int64))
    images = moved(run.pixels_NHWC, rows_M, draws_MK, changes.shift, changes.flip)
    ready = replace(
        run,
        pixels_NHWC=warped(images, draws_MK, changes.warp),
        targets_N=run.targets_N[rows_M],
        rows_TB=torch.arange(len(rows_M), dtype=torch.int32).view(-1, batch),
    )
    (got,) = cnn.train(net, optimizer, changes, [run])
    (expected,) = cnn.train(net, optimizer, PLAIN, [ready])
    if changes.warp:  # a few pixels round the other way
        assert got.loss == pytest.approx(expected.loss, rel=2e-3)
    else:
        assert torch.equal(got.state_P, expected.state_P)


@on_hopper
@pytest.mark.parametrize("case", ["small", "digits", "large"])
def test_a_run_has_the_same_bits_alone_as_among_others(case):
    net, batch = CASES[case]
    optimizer = Optimizer(batch, weight_decay=0.1, dropout=0.1, proximal=0.01)
    runs = [made_up(net, batch, 1 + seed * 7 % 23, seed) for seed in range(23)]
    together = cnn.train(net, optimizer, AUGMENTED, runs)
    for run, among in zip(runs, together, strict=True):
        on_gpu = replace(run, pixels_NHWC=run.pixels_NHWC.cuda())
        (alone,) = cnn.train(net, optimizer, AUGMENTED, [on_gpu])
        assert torch.equal(alone.state_P, among.state_P)
        assert alone.loss == among.loss


@on_hopper
def test_it_zeroes_all_that_it_leaves_on_the_device(monkeypatch):
    optimizer, runs = Optimizer(BATCH, proximal=1), [made_up(SMALL, BATCH)] * 2
    cnn.train(SMALL, optimizer, AUGMENTED, runs)
    made, empty = [], torch.empty
    monkeypatch.setattr(torch, "empty", lambda *a, **k: made.append(empty(*a, **k)) or made[-1])
    gc.collect()
    before = torch.cuda.memory_stats()["allocation.all.allocated"]
    cnn.train(SMALL, optimizer, AUGMENTED, runs)
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"] - before
    # A capture makes two words, for the seed and the offset of PyTorch's generator.
    assert 0 <= allocations - sum(tensor.numel() > 0 for tensor in made) <= 2
    assert not any(tensor.any() for tensor in made)


@needs_nvrtc
@pytest.mark.parametrize("case", ["small", pytest.param("large", marks=pytest.mark.long)])
def test_the_kernels_compile(case):
    cubins = program(*CASES[case]).cubins.values()
    assert len(set(cubins)) == 2 * len(CASES[case][0].hidden) + 3
    assert all(cubin.startswith(b"\x7fELF") for cubin in cubins)


@pytest.mark.parametrize("case", CASES)
def test_a_plan_fits_the_chip_and_keeps_every_weight(case):
    net, batch = CASES[case]
    plan = Plan(net, batch)
    assert covers(net, batch)
    assert max(grid.units for grid in plan.step) * 16 <= 227 << 10
    sources_W = packing.sources(plan)
    assert len(sources_W) == plan.parameters
    assert sources_W[plan.constants["biases"] + net.outputs - 1] == net.size
    assert sources_W.count_nonzero() == net.size
    assert torch.equal(sources_W[packing.places(sources_W, net.size)], torch.arange(net.size) + 1)


@pytest.mark.parametrize(
    "change",
    [
        {"image": (9, 12, 4)},
        {"hidden": (513,)},
        {"hidden": ()},
        {"outputs": 2000},
        {"image": (400, 400, 1)},
    ],
)
def test_other_shapes_are_declined(change):
    net = replace(SMALL, **change)
    assert not cnn.can_train(net, Optimizer(BATCH))
    with pytest.raises(ValueError, match="Ask `can_train`"):
        cnn.train(net, Optimizer(BATCH), PLAIN, [])


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("rows_TB", lambda rows: rows + 10, "names row 1., but they go from 0 to 9"),
        ("targets_N", lambda classes: classes - 3, "names class -3"),
        ("targets_N", torch.Tensor.float, "targets_N as torch.int64"),
        ("pixels_NHWC", lambda pixels: pixels[:, 1:], r"pixels_NHWC as torch.uint8 \[10, 9, 12"),
        ("rates_T", lambda rates: rates[:0], "at least one"),
    ],
)
def test_a_run_that_does_not_fit_is_refused(name, spoil, message):
    run = made_up(SMALL, BATCH)
    check(SMALL, Optimizer(BATCH), run)
    with pytest.raises(ValueError, match=message):
        check(SMALL, Optimizer(BATCH), replace(run, **{name: spoil(getattr(run, name))}))
