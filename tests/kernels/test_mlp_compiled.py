"""The CPU's compiled loop, and what stands in for it."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from apple_kernels import cc
from apple_kernels.mlp import backend, compiled, train
from apple_kernels.scratch import Scratch
from apple_kernels.settings import KernelSettings, using
from tests.kernels.problems import OTHER_DEPTHS, Problem, errors_against_float64, same_bits

SPARSE = [
    Problem(236, (128,), 2, "adam", 64, decays=True),
    Problem(47, (300,), 1, "sgd", 33, decays=True),
    Problem(785, (), 10, "adam", 200, pixels=True),
    Problem(160, (33, 16), 17, "adam", 65, decays=True, proximal=True),
]
SMALL = SPARSE[0]

needs_loop = pytest.mark.skipif(
    not (shutil.which("cc") and compiled.possible_lanes()), reason="needs cc, and AVX2 or Arm"
)


def mostly_zeros(problem):
    """Some inputs are common, some come in one batch alone, and some never."""
    run, random = problem.run(), torch.Generator().manual_seed(1)
    chances_D = torch.linspace(-0.3, 0.8, problem.inputs) ** 3
    kept_ND = torch.rand(run.inputs_ND.shape, generator=random) < chances_D
    return replace(run, inputs_ND=run.inputs_ND * kept_ND)


def trained(problem, run, **settings):
    with using(KernelSettings(**settings)):
        return train(problem.mlp, problem.optimizer, [run], "cpu")[0]


def fingerprint(**settings):
    with using(KernelSettings(**settings)):
        return backend(SMALL.mlp, SMALL.optimizer, "cpu").fingerprint


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    cc.library.cache_clear()
    yield tmp_path / "cache"
    cc.library.cache_clear()


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "answer.c").write_text("int answer(void) { return ANSWER; }")
    return path


@needs_loop
@pytest.mark.parametrize("problem", SPARSE, ids=str)
def test_skipping_zeros_agrees_with_float64_and_changes_no_bit(problem):
    run = mostly_zeros(problem)
    dense = trained(problem, run, sparse_below=0)
    errors = errors_against_float64(problem.mlp, problem.optimizer, run, dense)
    assert all(error < 2e-3 for error in errors.values()), errors
    for strip in (16, 128, 256):
        assert same_bits(trained(problem, run, sparse_below=99, strip=strip), dense)


@needs_loop
@pytest.mark.long
@pytest.mark.parametrize("lanes", [8, 4])
def test_the_width_of_a_vector_changes_no_bit(lanes, monkeypatch):
    """Four lanes are the plain C that Arm gets."""
    if lanes >= (widest := compiled.possible_lanes()[0]):
        pytest.skip("this processor has nothing wider")
    monkeypatch.setattr(compiled, "possible_lanes", lambda: (widest, lanes))
    monkeypatch.setitem(compiled._X86_OPTIONS, 4, ("-mfma",))
    assert fingerprint(lanes=lanes) == fingerprint()
    for problem in SPARSE:
        run = mostly_zeros(problem)
        for below in (0, 99):
            narrow = trained(problem, run, lanes=lanes, sparse_below=below)
            assert same_bits(narrow, trained(problem, run))


@needs_loop
def test_every_buffer_is_zero_afterwards(monkeypatch):
    made, empty = [], Scratch.empty

    def noted(*arguments, **options):
        made.append(empty(*arguments, **options))
        return made[-1]

    monkeypatch.setattr(Scratch, "empty", noted)
    trained(SPARSE[-1], mostly_zeros(SPARSE[-1]), sparse_below=99)
    assert made
    assert not any(buffer.view(torch.uint8).any() for buffer in made)


@pytest.mark.parametrize("problem", [*OTHER_DEPTHS, SMALL], ids=str)
def test_the_loop_of_operators_agrees_with_float64(problem):
    result = trained(problem, run := problem.run(), compiled=False)
    errors = errors_against_float64(problem.mlp, problem.optimizer, run, result)
    assert all(error < 2e-3 for error in errors.values()), errors


@needs_loop
def test_a_fingerprint_says_which_loop_replays_it():
    for is_compiled in (True, False):
        assert KernelSettings().as_in(fingerprint(compiled=is_compiled)).compiled == is_compiled
    assert KernelSettings().as_in("another processor; revision 1").compiled


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false", "true", "'"])
def test_with_no_working_compiler_the_operators_train(compiler, empty_cache, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    assert fingerprint() == fingerprint(compiled=False)
    assert same_bits(trained(SMALL, SMALL.run()), trained(SMALL, SMALL.run(), compiled=False))


@needs_loop
def test_callers_at_once_and_later_share_one_compilation(source, empty_cache, monkeypatch):
    script, calls = source.with_name("counting"), source.with_name("calls")
    script.write_text(f'echo once >> {calls}; exec cc "$@"')
    monkeypatch.setenv("CC", f"sh {script}")

    def answer(number):
        return cc.library.__wrapped__(source, (f"-DANSWER={number}",)).answer()

    with ThreadPoolExecutor(3) as callers:
        assert list(callers.map(answer, [7, 7, 7])) == [7, 7, 7]
    assert (answer(7), answer(8)) == (7, 8)
    assert calls.read_text().split() == ["once"] * 2


@needs_loop
def test_a_cache_that_cannot_be_written_is_done_without(source, empty_cache):
    empty_cache.write_text("a file in its place")
    assert cc.library(source, ("-DANSWER=7",)).answer() == 7


@needs_loop
def test_a_cache_that_others_can_write_to_is_not_read(source, empty_cache):
    seven, eight = ("-DANSWER=7",), ("-DANSWER=8",)
    (folder := empty_cache / "apple" / "kernels").mkdir(0o700, parents=True)
    cc.library.__wrapped__(source, seven)
    (made,) = folder.glob("*.so")
    # Under another path, since the loader would answer a known one from memory.
    folder = empty_cache.rename(empty_cache.with_name("shared")) / "apple" / "kernels"
    cc._compile(source, eight, folder / made.name)
    folder.chmod(0o777)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder.parents[1]))
        assert cc.library(source, seven).answer() == 7


@needs_loop
def test_a_compiler_that_would_reorder_arithmetic_is_told_not_to(source, empty_cache, monkeypatch):
    source.write_text("int answer(int n) { float x = n; return (x + 0x1p30f) - 0x1p30f; }")
    monkeypatch.setenv("CC", "cc -ffast-math")
    assert cc.library(source, ()).answer(1) == 0
