from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from apple_kernels.gram import MOST_ROWS, fused, gram, reference
from apple_kernels.scratch import Scratch
from tests.kernels.hopper import needs_nvrtc
from tests.kernels.problems import DEVICES

SHAPES = [(0, 3), (3, 0), (1, 1), (7, 129), (129, 257), (1025, 40), (300, 641)]

on_each_device = pytest.mark.parametrize("device", DEVICES)


def drawn(*shape, seed=0):
    random = torch.Generator().manual_seed(seed)
    return torch.randint(-128, 128, shape, generator=random, dtype=torch.int8)


def in_float64(values_ND):
    with Scratch("cpu") as scratch:
        return reference.gram(values_ND, scratch).clone()


@on_each_device
def test_the_lower_triangle_comes_row_by_row(device):
    values_ND = torch.tensor([[1, 2, 3], [-10, 0, 100]], dtype=torch.int8)
    assert gram(values_ND, device).tolist() == [101, 2, 4, -997, 6, 10_009]


@on_each_device
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_sums_are_those_of_float64(shape, device):
    values_ND = drawn(*shape)
    assert torch.equal(gram(values_ND, device), in_float64(values_ND))


@on_each_device
def test_the_largest_sums_are_exact_and_larger_ones_are_refused(device):
    values_ND = torch.tensor([-128, 127], dtype=torch.int8).repeat(MOST_ROWS + 1, 1)
    products = (128 * 128, -128 * 127, 127 * 127)
    assert gram(values_ND[1:], device).tolist() == [MOST_ROWS * one for one in products]
    with pytest.raises(ValueError, match="at most 131,071 at a time"):
        gram(values_ND, device)


@on_each_device
def test_the_values_may_lie_anywhere_and_are_not_changed(device):
    values_ND = drawn(50, 77).to(device)
    for view in (values_ND.T, values_ND[1:]):
        assert torch.equal(gram(view, device), in_float64(view.cpu()))
    assert torch.equal(values_ND.cpu(), drawn(50, 77))


@on_each_device
def test_a_total_keeps_the_first_sums_beyond_32_bits_and_the_rest_come_back(device):
    total = torch.full((129 * 130 // 2,), 2**40, device=device)
    batches = [drawn(300, 140), drawn(0, 129), drawn(7, 131, seed=1)]
    for values_ND in batches:
        assert torch.equal(gram(values_ND, device, total), in_float64(values_ND)[len(total) :])
    shared_ND = torch.cat([values_ND[:, :129] for values_ND in batches])
    assert torch.equal(total.cpu() - 2**40, in_float64(shared_ND).long())


@pytest.mark.parametrize("total", [torch.zeros(3), torch.zeros(4, dtype=torch.int64)])
def test_a_total_that_does_not_fit_is_refused(total):
    with pytest.raises(ValueError, match=r"at most 3 torch\.int64"):
        gram(drawn(5, 2), "cpu", total)


def test_other_types_are_refused():
    with pytest.raises(ValueError, match=r"but are torch\.uint8"):
        gram(torch.zeros(2, 2, dtype=torch.uint8), "cpu")


@needs_nvrtc
def test_the_kernel_compiles_for_hopper_without_a_gpu():
    assert fused.program().cubin.startswith(b"\x7fELF")


@pytest.mark.gpu
def test_shards_side_by_side_get_the_cpus_sums_on_more_tiles_than_blocks():
    shards = [drawn(1024 - 100 * seed, 4107, seed=seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(gram, shards, ["cuda"] * 4))
    assert all(map(torch.equal, together, (gram(shard, "cpu") for shard in shards)))


@pytest.mark.gpu
def test_the_reference_serves_other_cards():
    values_ND = drawn(129, 257)
    with Scratch("cuda") as scratch:
        assert torch.equal(reference.gram(values_ND.cuda(), scratch).cpu(), gram(values_ND, "cpu"))
