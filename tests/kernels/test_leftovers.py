"""What kernels leave where no tensor is: in their threads' stacks, and in shared memory.

These tests need the GPU to themselves: another process would overwrite what they plant.
"""

from ctypes import c_void_p
from functools import cache, partial
from pathlib import Path

import pytest
import torch

from apple_kernels import cnn
from apple_kernels.conv_glu import causal_conv_glu
from apple_kernels.cuda import leftovers, nvrtc
from apple_kernels.cuda.driver import Kernel
from apple_kernels.gram import gram
from apple_kernels.grouped import vote
from apple_kernels.mlp import Privacy, layout, train
from tests.apple.privacy import test_fused as private
from tests.kernels import test_cnn, test_conv_glu, test_grouped_voting
from tests.kernels.hopper import needs_nvrtc, on_hopper
from tests.kernels.problems import Problem

THREADS, STACK_WORDS, SHARED_WORDS = 1024, 64, layout.SHARED_BYTES // 4
PLANTED = 0x12345678
MOST_STRAY_WORDS = 64


@cache
def probes():
    sizes = {"THREADS": THREADS, "STACK_WORDS": STACK_WORDS, "SHARED_WORDS": SHARED_WORDS}
    options = ["--gpu-architecture=sm_90", *(f"-D{name}={size}" for name, size in sizes.items())]
    return nvrtc.compile_cubin(Path(__file__).with_name("probes.cu").read_text(), {}, options)


def probe(name, blocks_each, words, shared_bytes, fill=None):
    """A row of words for each block."""
    blocks = blocks_each * torch.cuda.get_device_properties().multi_processor_count
    found = torch.empty(blocks, words, dtype=torch.int32, device="cuda")
    word = torch.tensor([] if fill is None else [fill], dtype=torch.int32).cuda()
    addresses = (c_void_p(tensor.data_ptr()) for tensor in (found, word))
    Kernel(probes(), name, THREADS, shared_bytes).launch(blocks, *addresses)
    return found.cpu()


stacks = partial(probe, "stacks", 2, THREADS * STACK_WORDS, 0)
shared_memory = partial(probe, "shared_memory", 1, SHARED_WORDS, layout.SHARED_BYTES)


def train_mlp(inputs, *hidden):
    problem = Problem(inputs, hidden, 3, "adam", 20)
    train(problem.mlp, problem.optimizer, [problem.run()], "cuda")


def train_privately():
    run = private.run_of(private.DEEP, private.units_of([1] * 100))
    private.trained(private.DEEP, Privacy(0.5, 1, 1), run)


def train_cnn():
    net, batch = test_cnn.CASES["small"]
    cnn.train(net, cnn.Optimizer(batch), test_cnn.AUGMENTED, [test_cnn.made_up(net, batch)])


def convolve():
    test_conv_glu.both_passes(causal_conv_glu, test_conv_glu.DEFAULT.drawn(), 2)


FUSED = {
    "one layer": partial(train_mlp, 50, 64),
    "pushed shares": partial(train_mlp, 400, 64),
    "spread stack": partial(train_mlp, 50, 33, 17),
    "stack": partial(train_mlp, 50, 33, 200),
    "private": train_privately,
}
OTHERS = {
    "grouped": partial(train_mlp, 50, 9, 9, 9),
    "vote": lambda: vote(*test_grouped_voting.case(*test_grouped_voting.TABLE)),
    "gram": lambda: gram(torch.randint(-128, 128, (300, 200), dtype=torch.int8), "cuda"),
    "cnn": train_cnn,
    "conv-glu": convolve,
}


@needs_nvrtc
@pytest.mark.parametrize("capability", [(7, 5), (9, 0), (12, 0)], ids=str)
def test_the_wipe_compiles_without_a_gpu(capability):
    assert nvrtc.knows(capability)
    assert leftovers.compile_zeroers(capability, 1024, 65_536).startswith(b"\x7fELF")


def test_a_card_that_is_newer_than_the_compiler_is_not_compiled_for():
    assert not nvrtc.knows((99, 0))


@on_hopper
@pytest.mark.parametrize("memory", [stacks, shared_memory], ids=["stacks", "shared memory"])
def test_the_wipe_reaches_every_place_on_the_chip(memory):
    memory(PLANTED)
    assert (memory() == PLANTED).all()
    leftovers.wipe()
    assert not memory().any()


@on_hopper
@pytest.mark.parametrize("variant", FUSED)
def test_the_fused_kernel_clears_its_shared_memory_itself(variant):
    shared_memory(0)
    FUSED[variant]()
    assert shared_memory().count_nonzero(dim=1).max() <= MOST_STRAY_WORDS


@on_hopper
@pytest.mark.parametrize("kernel", OTHERS)
def test_after_the_wipe_no_kernel_has_left_anything(kernel):
    OTHERS[kernel]()
    leftovers.wipe()
    assert not shared_memory().any()
    assert not stacks().any()
