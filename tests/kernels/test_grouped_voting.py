from dataclasses import replace

import pytest
import torch

from apple_kernels.grouped import Jury, vote, voting
from apple_kernels.mlp import Mlp
from tests.kernels.hopper import cached_device_memory, needs_nvrtc, on_hopper
from tests.kernels.problems import Problem


def case(inputs, hidden, outputs, shards, numbers, rows, pixels=False):
    """With a number that is missing, one that is wild, and one that a shard never saw vary."""
    problem = Problem(inputs, hidden, outputs, "sgd", 1, pixels)
    drawing = {"generator": torch.Generator().manual_seed(0), "dtype": torch.float64}
    weights_SP = torch.stack([problem.run(seed, rows=1).weights_P for seed in range(shards)])
    centers_SK, spreads_SK = 0.5 + torch.rand(2, shards, numbers, **drawing)
    numbers_NK = torch.randn(rows, numbers, **drawing)
    numbers_NK[:1, :1], numbers_NK[-1:, -1:], spreads_SK[-1, :1] = torch.nan, -1e300, 0
    shares_S = torch.rand(shards, **drawing).softmax(0)
    jury = Jury(problem.mlp, weights_SP, shares_S, centers_SK, spreads_SK, farthest=4.0)
    return jury, problem.run(rows=rows).inputs_ND, numbers_NK


TABLE = (50, (33, 300, 100), 70, 4, 11, 129)
SHAPES = [
    TABLE,
    (1, (), 2, 1, 1, 1),
    (13, (), 1, 3, 5, 7),
    (200, (), 1000, 2, 0, 40),
    (785, (), 10, 250, 0, 300, True),
    (784, (256,), 10, 20, 0, 1000, True),
    (768, (), 10, 20, 0, 8192),
    (70, (129,), 1, 5, 70, 257),
]


def test_the_reference_scales_each_shards_numbers_and_weighs_its_value():
    def doubles(values):
        return torch.tensor(values, dtype=torch.float64)

    weights_SP = torch.tensor([[1.0, 10, 100], [2, 20, 200]])
    scaling = doubles([[3], [5]]), doubles([[2], [0]])
    jury = Jury(Mlp(2, (), 1, "squared_error"), weights_SP, doubles([0.5, 0.25]), *scaling, 4.0)
    answers_N1 = jury.reference(torch.ones(3, 2), doubles([[7], [99], [torch.nan]]))
    assert answers_N1.flatten().tolist() == [0.5 * (first + 110) + 55 for first in (2, 4, 0)]


def test_tensors_that_do_not_fit_are_refused_by_name():
    jury, inputs_ND, numbers_NK = case(*TABLE)
    with pytest.raises(ValueError, match="The weights of this vote"):
        vote(replace(jury, weights_SP=jury.weights_SP[1:]), inputs_ND, numbers_NK)
    with pytest.raises(ValueError, match=r"The inputs .* but are torch\.uint8"):
        vote(jury, inputs_ND.byte(), numbers_NK)
    with pytest.raises(ValueError, match="The numbers of this vote"):
        vote(jury, inputs_ND, numbers_NK[1:])


@needs_nvrtc
def test_the_kernels_compile_for_hopper_without_a_gpu():
    assert voting.program().cubin.startswith(b"\x7fELF")


@on_hopper
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_answers_are_those_of_float64(shape):
    jury, *rows = case(*shape)
    torch.testing.assert_close(vote(jury, *rows), jury.reference(*rows), rtol=2e-5, atol=1e-5)


@on_hopper
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_row_has_the_same_bits_in_any_batch(shape, monkeypatch):
    jury, *rows = case(*shape)
    together_NC = vote(jury, *rows)
    for picked in (slice(0), slice(-1, None), slice(1, None, 3)):
        assert torch.equal(vote(jury, *(part[picked] for part in rows)), together_NC[picked])
    monkeypatch.setattr(voting, "ROOM_BYTES", 100_000)
    assert torch.equal(vote(jury, *rows), together_NC)


@on_hopper
def test_freed_device_memory_holds_nothing_afterwards():
    jury, *rows = case(20, (9,), 3, 2, 4, 30)
    cached_device_memory()
    jury.weights_SP.cuda()
    assert cached_device_memory().any(), "the search must find a copy that was merely freed"
    vote(jury, *rows)
    assert not cached_device_memory().any()
