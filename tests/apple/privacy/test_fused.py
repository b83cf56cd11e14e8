"""The private variant of the fused kernel, against float64 and the host's own draws."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from apple.privacy.descent import PURPOSES
from apple.privacy.noise import Noise
from apple.privacy.units import Units
from apple_kernels.mlp import Keys, Privacy, PrivateRun, Run, private, reference
from apple_kernels.mlp.layout import Layout
from tests.kernels.hopper import cached_device_memory, needs_nvrtc, on_hopper
from tests.kernels.problems import Problem, away_from_the_kink, errors_of_moves
from tests.support.private import SECRET

WHO, WHICH, NOISE = GENERATORS = [Noise(SECRET, b"stage", purpose) for purpose in PURPOSES]
KEYS = Keys(*(generator.key for generator in GENERATORS))
FIRST_STEP = 2**32 - 2  # so that both halves of the nonce count

shape = partial(Problem, batch_size=1)
TABLE = shape(13, (64,), 1, "adam", decays=True)
IMAGES = shape(784, (128,), 10, "sgd", pixels=True)
DEEP = shape(50, (33, 17), 3, "sgd")
LINEAR = shape(1100, (), 3, "sgd")
CLASSES = shape(15, (40,), 37, "sgd")
# Between them: sums in registers and in global memory, weights in either and in shared memory.
PROBLEMS = [
    TABLE,
    IMAGES,
    DEEP,
    LINEAR,
    CLASSES,
    shape(9, (), 20, "adam", decays=True, proximal=True),
    shape(784, (128, 64), 10, "adam", pixels=True, decays=True),
    shape(40, (9, 250), 20, "sgd", decays=True, proximal=True),
    shape(2500, (300,), 2, "adam", proximal=True),
]
each_kind = pytest.mark.parametrize("problem", [IMAGES, DEEP, LINEAR, CLASSES], ids=str)


def units_of(sizes_U, seed=0):
    sizes_U = np.asarray(sizes_U, np.intp)
    rows_N = np.random.default_rng(seed).permutation(sizes_U.sum())
    return Units(rows_N, sizes_U.cumsum() - sizes_U, sizes_U, b"")


def run_of(problem, units, seed=0, steps=4, **changes):
    plain = problem.run(seed, max(len(units.rows_N), 1), steps or 1)
    plain, rows = away_from_the_kink(problem.mlp, plain), len(units.rows_N)
    run = PrivateRun(
        plain.weights_P,
        plain.inputs_ND[:rows],
        plain.targets_N[:rows],
        torch.from_numpy(units.rows_N).int(),
        torch.tensor([*units.starts_U, rows], dtype=torch.int32),
        plain.rates_T[:steps],
        FIRST_STEP,
        divisor=40.0,
        keys=KEYS,
    )
    return replace(run, **changes)


def trained(problem, privacy, *runs):
    return private.train(problem.mlp, problem.optimizer, privacy, runs)


def in_float64(problem, privacy, run, units):
    draws = (
        (
            torch.from_numpy(units.sample(privacy.sample_rate, WHO, WHICH, step)),
            torch.from_numpy(NOISE.gaussian(problem.mlp.size, step)),
        )
        for step in range(FIRST_STEP, FIRST_STEP + len(run.rates_T))
    )
    return reference.train_privately(problem.mlp, problem.optimizer, privacy, run, draws)


def own_gradients(problem, run, clip):
    """What each row adds to the kernel's sum. A large rate keeps its digits in the weights."""
    alone = run_of(problem, units_of([1]), weights_P=run.weights_P, rates_T=torch.tensor([2.0**40]))
    rows = zip(run.inputs_ND.split(1), run.targets_N.split(1), strict=True)
    runs = [replace(alone, inputs_ND=one, targets_N=its, divisor=1.0) for one, its in rows]
    moved_NP = torch.stack(trained(problem, Privacy(1, clip, 0), *runs)).double()
    return (run.weights_P - moved_NP) / 2**40


@needs_nvrtc
@pytest.mark.parametrize(
    "problem",
    [
        replace(DEEP, kind="adam", proximal=True),
        pytest.param(shape(9, (), 1, "sgd"), marks=pytest.mark.long),
        pytest.param(CLASSES, marks=pytest.mark.long),
    ],
    ids=str,
)
def test_the_kernel_compiles_for_hopper_without_a_gpu(problem):
    assert Layout.of(problem.mlp, problem.optimizer, private=True).compile().startswith(b"\x7fELF")


def test_the_reference_without_clip_or_noise_is_plain_training():
    problem, units = replace(TABLE, batch_size=40, proximal=True), units_of([1] * 40)
    run = run_of(problem, units)
    order_M = torch.arange(40, dtype=torch.int32).repeat(4)
    plain = Run(run.weights_P, run.inputs_ND, run.targets_N, order_M, run.rates_T)
    expected = reference.train(problem.mlp, problem.optimizer, plain, torch.float64)
    found_P = in_float64(problem, Privacy(1, 1e9, 0), run, units)
    torch.testing.assert_close(found_P, expected.weights_P)


@on_hopper
@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
@pytest.mark.parametrize("sizes", [[1] * 330, [1, 5, 2] * 9], ids=["records", "subjects"])
def test_training_agrees_with_float64(problem, sizes):
    units = units_of(sizes)
    run = run_of(problem, units)
    unclipped = replace(problem, decays=False, proximal=False, kind="sgd")
    norms = [
        (in_float64(unclipped, Privacy(1, 1e9, 0), one, units_of([1])) - one.weights_P).norm()
        for one in (
            replace(run, inputs_ND=x, targets_N=y, rates_T=torch.ones(1), divisor=1.0)
            for x, y in zip(run.inputs_ND[:9, None], run.targets_N[:9, None], strict=True)
        )
    ]
    # About half of the rows are clipped, and the noise does not drown them.
    privacy = Privacy(0.4, float(np.median(norms)), 1 / problem.mlp.size**0.5)
    expected_P = in_float64(problem, privacy, run, units)
    errors = errors_of_moves(
        problem.mlp, run.weights_P, expected_P, *trained(problem, privacy, run)
    )
    assert all(error < 0.015 for error in errors.values()), errors


@on_hopper
@each_kind
def test_the_noise_is_the_hosts_and_an_empty_shard_gets_all_of_it(problem):
    zeros_P = torch.zeros(problem.mlp.size)
    run = run_of(problem, units_of([]), weights_P=zeros_P, rates_T=torch.ones(1), divisor=6.0)
    steps = [0, 1, 2**32 + 1]
    runs = [replace(run, first_step=step) for step in steps]
    for step, found_P in zip(steps, trained(problem, Privacy(0.5, 2, 3), *runs), strict=True):
        np.testing.assert_allclose(-found_P, NOISE.gaussian(len(zeros_P), step), rtol=0, atol=2e-5)


@on_hopper
@pytest.mark.parametrize("rate", [1e-4, 0.03, 0.5, 1])
@pytest.mark.parametrize("sizes", [[1] * 9001, [1, 3, 2] * 3001, [1]], ids=len)
def test_each_step_takes_the_rows_that_the_host_draws(sizes, rate):
    """A linear model at zero has the same errors for all rows, so its gradient counts inputs."""
    problem, units = replace(LINEAR, outputs=1), units_of(sizes)
    rows = len(units.rows_N)
    inputs_ND = torch.nn.functional.one_hot(torch.arange(rows) % 1100, 1100).float()
    data = {"inputs_ND": inputs_ND, "targets_N": torch.ones(rows), "divisor": 1.0}
    run = run_of(problem, units, weights_P=torch.zeros(1101), **data)
    runs = [replace(run, rates_T=rates_T) for rates_T in torch.eye(4)]
    for taken, found_P in enumerate(trained(problem, Privacy(rate, 10, 0), *runs)):
        rows_B = units.sample(rate, WHO, WHICH, FIRST_STEP + taken)
        assert found_P.tolist() == [*np.bincount(rows_B % 1100, minlength=1100), len(rows_B)]


@on_hopper
@each_kind
@pytest.mark.parametrize("clip", [1e-3, 0.3])
def test_after_rounding_no_row_adds_more_than_the_clip(problem, clip):
    run = run_of(problem, units_of([1] * 300))
    if not problem.pixels:
        run.inputs_ND.mul_(torch.logspace(-3, 3, 300)[:, None])
    norms_N = own_gradients(problem, run, clip).norm(dim=1)
    assert norms_N.max() <= clip
    assert norms_N.median() > 0.99 * clip


@on_hopper
@each_kind
def test_in_a_full_batch_no_row_moves_the_sum_by_more_than_the_clip(problem):
    """The slack is for float32's rounding of the sums, far below what bfloat16 would add."""
    whole = run_of(problem, units_of([1] * 150), rates_T=torch.tensor([2.0**40]), divisor=1.0)
    runs = [
        replace(whole, members_N=whole.members_N.roll(shift), bounds_V=whole.bounds_V[:end])
        for shift in range(0, 150, 7)
        for end in (None, -1)
    ]
    sums_RP = torch.stack(trained(problem, Privacy(1, 0.01, 0), *runs)).double() / 2**40
    moves = (sums_RP[::2] - sums_RP[1::2]).norm(dim=1) / 0.01
    assert 0.99 < moves.median() <= moves.max() < 1 + 1e-5


@on_hopper
@pytest.mark.parametrize("problem", [DEEP, LINEAR, CLASSES], ids=str)
def test_a_row_whose_norm_overflows_stays_within_the_clip(problem):
    run = run_of(problem, units_of([1] * 100))
    run.inputs_ND.mul_(torch.logspace(10, 30, 100)[:, None])
    assert own_gradients(problem, run, 0.5).norm(dim=1).max() <= 0.5


@on_hopper
@pytest.mark.parametrize("problem", [DEEP, LINEAR, CLASSES], ids=str)
def test_a_row_that_is_no_number_shows_in_the_weights(problem):
    run = run_of(problem, units_of([1] * 100))
    run.inputs_ND[7, 3] = torch.nan
    assert trained(problem, Privacy(1, 1, 1), run)[0].isnan().any()


@on_hopper
@pytest.mark.parametrize("problem", [TABLE, IMAGES, DEEP, LINEAR], ids=str)
def test_a_run_has_the_same_bits_alone_as_among_more_than_fit_the_chip(problem):
    runs = [run_of(problem, units_of([1, 2] * seed), seed, seed % 5) for seed in range(150)]
    privacy = Privacy(0.5, 1, 0.1)
    alone = [trained(problem, privacy, run)[0] for run in runs]
    assert torch.equal(alone[0], runs[0].weights_P)
    for _ in range(3):
        assert all(map(torch.equal, trained(problem, privacy, *runs), alone))


@on_hopper
def test_no_key_and_no_row_stays_readable_in_freed_device_memory():
    run = run_of(TABLE, units_of([1] * 50))
    run.inputs_ND[:] = 1.3671875
    row = run.inputs_ND[0]
    secrets = [*KEYS, row.numpy().tobytes(), row.bfloat16().view(torch.int16).numpy().tobytes()]

    def found():
        memory = cached_device_memory().numpy().tobytes()
        return [secret in memory for secret in secrets]

    torch.cuda.empty_cache()
    torch.frombuffer(bytearray().join(secrets), dtype=torch.uint8).cuda()
    assert all(found()), "the search must find a copy that was merely freed"
    trained(TABLE, Privacy(0.5, 1, 1), run)
    assert not any(found())


@on_hopper
@pytest.mark.parametrize("field", ["members_N", "bounds_V", "targets_N"])
@pytest.mark.parametrize("value", [-5, 1000])
def test_a_row_or_class_that_does_not_exist_is_refused(field, value):
    run = run_of(DEEP, units_of([1] * 20))
    getattr(run, field)[3] = value
    with pytest.raises(ValueError, match="does not exist"):
        trained(DEEP, Privacy(1, 1, 1), run)


@pytest.mark.parametrize(
    ("privacy", "changes", "fault"),
    [
        (Privacy(0, 1, 1), {}, "sample rate"),
        (Privacy(1, float("nan"), 1), {}, "clip"),
        (Privacy(1, 1, -1), {}, "noise"),
        (Privacy(1, 1, 1), {"divisor": 0}, "divisor"),
        (Privacy(1, 1, 1), {"keys": KEYS._replace(units=b"short")}, "keys of 32 bytes"),
        (Privacy(1, 1, 1), {"keys": KEYS._replace(units=KEYS.gradients)}, "different keys"),
        (Privacy(1, 1, 1), {"members_N": torch.arange(3)}, "members_N must be"),
        (Privacy(1, 1, 1), {"bounds_V": torch.arange(9).int()}, "no more units than rows"),
    ],
)
def test_a_run_that_makes_no_sense_is_refused_by_its_fault(privacy, changes, fault):
    with pytest.raises(ValueError, match=fault):
        trained(TABLE, privacy, run_of(TABLE, units_of([1, 2]), **changes))


def test_a_shape_that_the_kernel_does_not_take_is_refused():
    problem = shape(5, (4, 4, 4), 2, "sgd")
    with pytest.raises(ValueError, match="cannot train"):
        trained(problem, Privacy(1, 1, 1), run_of(problem, units_of([1])))


def test_a_run_does_not_show_its_keys():
    assert repr(KEYS.gradients) not in repr(run_of(TABLE, units_of([1])))
