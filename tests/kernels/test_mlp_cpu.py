import sys

import pytest
import torch

from apple_kernels.mlp import backend, train
from apple_kernels.settings import KernelSettings, using
from tests.kernels.problems import Problem, same_bits

WIDE = Problem(5000, (128,), 10, "adam", 64)


@pytest.fixture(autouse=True, params=[True, False], ids=["compiled", "operators"])
def _each_loop(request):
    threads = torch.get_num_threads()
    with using(KernelSettings(compiled=request.param)):
        yield
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)


def test_the_callers_thread_count_changes_neither_bits_nor_fingerprint_and_is_kept():
    results, backends = [], set()
    for threads in (1, 4):
        torch.set_num_threads(threads)
        results += train(WIDE.mlp, WIDE.optimizer, [WIDE.run()], "cpu")
        backends.add(backend(WIDE.mlp, WIDE.optimizer, "cpu"))
        assert torch.get_num_threads() == threads
    assert same_bits(*results)
    assert len(backends) == 1


@pytest.mark.parametrize("flushes", [False, True])
def test_the_callers_treatment_of_denormals_is_kept(flushes):
    if not torch.set_flush_denormal(flushes):
        pytest.skip("this processor cannot flush denormals")
    train(WIDE.mlp, WIDE.optimizer, [WIDE.run(steps=1)], "cpu")
    assert (sys.float_info.min / 2 == 0) == flushes


def test_a_setting_that_steers_the_libraries_is_part_of_the_fingerprint(monkeypatch):
    with using(KernelSettings(compiled=False)):
        before = backend(WIDE.mlp, WIDE.optimizer, "cpu")
        monkeypatch.setenv("MKL_CBWR", "COMPATIBLE")
        assert backend(WIDE.mlp, WIDE.optimizer, "cpu") != before
