from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle, product

import pytest
import torch

from apple_kernels.cuda import nvrtc
from apple_kernels.mlp import backend, launch, legs, train
from apple_kernels.mlp.layout import Layout
from apple_kernels.settings import KernelSettings, using
from tests.kernels.hopper import cached_device_memory, needs_nvrtc, on_hopper
from tests.kernels.problems import (
    ONE_HIDDEN_LAYER,
    TWO_HIDDEN_LAYERS,
    Problem,
    away_from_the_kink,
    errors_against_float64,
    same_bits,
)

IMAGES = Problem(784, (128,), 10, "adam", 64, pixels=True, decays=True)
TABLE = Problem(13, (64,), 1, "adam", 32, decays=True)
DEEP = Problem(50, (33, 17), 3, "adam", 20, decays=True)
PACKED = Problem(800, (16, 16), 3, "adam", 4)

RESUMING = [
    problem
    for problem in ONE_HIDDEN_LAYER + TWO_HIDDEN_LAYERS
    if Layout.of(problem.mlp, problem.optimizer).resumes
]


def one_of_each_variant():
    """A small one, which compiles soonest, if there is one."""
    sizes = product((20, 800), ((16,), (32,), (16, 16), (33, 17)), ("sgd", "adam"), (False, True))
    small = [Problem(D, hidden, 3, kind, 4, proximal=pulls) for D, hidden, kind, pulls in sizes]
    variants = {}
    for problem in small + ONE_HIDDEN_LAYER + TWO_HIDDEN_LAYERS:
        variants.setdefault(Layout.of(problem.mlp, problem.optimizer).switches, problem)
    return list(variants.values())


@needs_nvrtc
@pytest.mark.parametrize(
    "problem",
    [
        *one_of_each_variant(),
        IMAGES,
        replace(PACKED, outputs=17, proximal=True),
        replace(TABLE, proximal=True),
        Problem(5000, (512,), 1000, "sgd", 300),
    ],
    ids=str,
)
def test_the_kernel_compiles_for_hopper_without_a_gpu(problem):
    assert Layout.of(problem.mlp, problem.optimizer).compile().startswith(b"\x7fELF")


@needs_nvrtc
def test_a_failed_compilation_gives_the_compilers_words():
    with pytest.raises(nvrtc.CompileError, match='"missing" is undefined'):
        nvrtc.compile_cubin("__global__ void f() { missing(); }", {}, [])


def test_the_digest_covers_what_the_kernel_is_compiled_with():
    layout = Layout.of(IMAGES.mlp, IMAGES.optimizer)
    assert layout.digest() != replace(layout, batch_size=32).digest()
    assert layout.digest() != replace(layout, proximal=True).digest()


@pytest.mark.parametrize(("units", "sends"), [(16, False), (17, True)])
def test_a_block_that_is_alone_in_its_cluster_sends_nothing(units, sends):
    one, two = (replace(PACKED, hidden=hidden) for hidden in ((units,), (units, 8)))
    assert Layout.of(one.mlp, one.optimizer).pushes == sends
    assert Layout.of(two.mlp, two.optimizer).spreads == sends


def test_the_digest_that_stored_stages_name_is_kept():
    with using(KernelSettings().as_in("NVIDIA H100; nvrtc 13.0; kernel b4485bc06bb5bd92")):
        assert Layout.of(IMAGES.mlp, IMAGES.optimizer).digest() == "b4485bc06bb5bd92"
    assert Layout.of(IMAGES.mlp, IMAGES.optimizer).digest() == "491fe50e3f245a59"
    assert Layout.of(DEEP.mlp, DEEP.optimizer, private=True).digest() == "a154f338ef20e502"


@on_hopper
def test_up_to_512_units_and_then_up_to_256_are_fused_and_the_rest_is_not():
    def names(problems):
        return {backend(problem.mlp, problem.optimizer, "cuda").name for problem in problems}

    assert names([*ONE_HIDDEN_LAYER, *TWO_HIDDEN_LAYERS]) == {"fused"}
    others = [(), (513,), (513, 16), (16, 257), (16, 16, 16)]
    assert "fused" not in names(replace(DEEP, hidden=hidden) for hidden in others)


@on_hopper
@pytest.mark.parametrize("problem", ONE_HIDDEN_LAYER + TWO_HIDDEN_LAYERS, ids=str)
def test_a_longer_run_across_the_kink_stays_near_float64(problem):
    run = problem.run(steps=40)
    [trained] = train(problem.mlp, problem.optimizer, [run], "cuda")
    errors = errors_against_float64(problem.mlp, problem.optimizer, run, trained)
    assert errors["loss"] < 5e-3
    assert all(error < 0.1 for error in errors.values()), errors


@on_hopper
@pytest.mark.parametrize("setting", ["packs", "pushes"])
def test_a_fingerprint_brings_back_the_settings_that_it_was_made_with(setting):
    arguments, found = (IMAGES.mlp, IMAGES.optimizer, [IMAGES.run()], "cuda"), []
    for value in (True, False):
        with using(KernelSettings(**{setting: value})):
            fingerprint = backend(IMAGES.mlp, IMAGES.optimizer, "cuda").fingerprint
            found += train(*arguments)
        with using(KernelSettings(**{setting: not value}).as_in(fingerprint)):
            assert backend(IMAGES.mlp, IMAGES.optimizer, "cuda").fingerprint == fingerprint
            assert same_bits(*train(*arguments), found[-1])
    assert not same_bits(*found)


@on_hopper
def test_moments_in_one_word_follow_changes_smaller_than_their_last_digit():
    optimizer = replace(PACKED.optimizer, betas=(0.9, 0.999), epsilon=1e-8)
    assert Layout.of(PACKED.mlp, optimizer).packs
    run = away_from_the_kink(PACKED.mlp, PACKED.run(steps=1500))
    run.rates_T[:-2] = 0  # so that the move shows what the moments have come to
    [trained] = train(PACKED.mlp, optimizer, [run], "cuda")
    errors = errors_against_float64(PACKED.mlp, optimizer, run, trained)
    assert all(error < 0.03 for error in errors.values()), errors


@on_hopper
@pytest.mark.parametrize("problem", [IMAGES, replace(IMAGES, kind="sgd"), TABLE, DEEP], ids=str)
def test_more_runs_than_fit_the_chip_keep_their_bits_every_time(problem):
    runs = [problem.run(seed, rows=20 + seed, steps=1 + seed % 30) for seed in range(150)]
    alone = [train(problem.mlp, problem.optimizer, [run], "cuda")[0] for run in runs]
    for _ in range(3):
        assert all(map(same_bits, train(problem.mlp, problem.optimizer, runs, "cuda"), alone))


@on_hopper
@pytest.mark.parametrize("problem", RESUMING, ids=str)
def test_runs_that_are_cut_into_legs_keep_their_bits_and_their_checks(problem):
    places = launch.places(Layout.of(problem.mlp, problem.optimizer))
    runs = [problem.run(seed, steps=150 + seed) for seed in range(3)]
    alone = [train(problem.mlp, problem.optimizer, [run], "cuda")[0] for run in runs]
    crowd = runs * (places // 3 + 1)
    assert len(list(legs.launches([len(run.rates_T) for run in crowd], places))) > 1
    together = train(problem.mlp, problem.optimizer, crowd, "cuda")
    assert all(map(same_bits, together, cycle(alone)))

    runs[0].order_M[0] = -1
    with pytest.raises(ValueError, match="does not exist"):
        train(problem.mlp, problem.optimizer, crowd, "cuda")


@on_hopper
def test_another_thread_and_stream_get_the_same_bits():
    arguments = (TABLE.mlp, TABLE.optimizer, [TABLE.run()], "cuda")

    def on_a_new_stream():
        with torch.cuda.stream(torch.cuda.Stream()):
            return train(*arguments)

    with ThreadPoolExecutor(1) as thread:
        assert same_bits(*thread.submit(on_a_new_stream).result(), *train(*arguments))


@pytest.mark.gpu
@pytest.mark.parametrize("problem", [TABLE, DEEP, replace(DEEP, hidden=(9, 9, 9))], ids=str)
def test_no_row_stays_readable_in_freed_device_memory(problem):
    # Its bfloat16 form is the upper half of its float32 form, so one search finds both.
    planted = torch.tensor(1.3671875)
    mark = planted.bfloat16().view(torch.int16).item()
    run = problem.run()
    run.inputs_ND[:, :4] = planted

    def marks_in_cached_memory():
        found = cached_device_memory() == mark
        return int((found[:-2] & found[2:]).sum())

    torch.cuda.empty_cache()
    run.inputs_ND.cuda()
    assert marks_in_cached_memory() > 0, "the search must find a copy that was merely freed"
    train(problem.mlp, problem.optimizer, [run], "cuda")
    assert marks_in_cached_memory() == 0
