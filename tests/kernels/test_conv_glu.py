from dataclasses import dataclass

import pytest
import torch

from apple_kernels import gemm
from apple_kernels.conv_glu import causal_conv_glu, fingerprint, reference
from apple_kernels.conv_glu.plan import Plan
from tests.kernels.hopper import needs_nvrtc, on_hopper


@dataclass(frozen=True)
class Shape:
    batch: int
    length: int
    inputs: int
    outputs: int
    taps: int
    dilation: int

    @property
    def shapes(self):
        return (self.batch, self.length, self.inputs), (2 * self.outputs, self.taps, self.inputs)

    def drawn(self, seed=0):
        """Inputs, weight, bias, how far each place may look, and the outputs' gradient."""
        random = torch.Generator().manual_seed(seed)
        inputs, weight, bias, slopes = (
            torch.randn(shape, generator=random)
            for shape in (*self.shapes, [2 * self.outputs], [self.batch, self.length, self.outputs])
        )
        starts = torch.rand(self.batch, self.length, generator=random) < 0.1
        places = torch.arange(self.length)
        behind = places - (places * starts).cummax(1).values
        weight /= (self.taps * self.inputs) ** 0.5
        return [tensor.cuda() for tensor in (inputs, weight, bias, behind, slopes)]


DEFAULT = Shape(8, 128, 96, 96, 3, 2)
AWKWARD = [
    DEFAULT,
    Shape(1, 1, 1, 1, 1, 1),
    Shape(3, 43, 5, 13, 3, 4),
    Shape(2, 7, 16, 8, 3, 2**40),
    Shape(5, 131, 72, 200, 16, 1),
    Shape(64, 256, 128, 128, 3, 1),
    Shape(41, 401, 184, 56, 2, 9),
    Shape(9, 1021, 88, 440, 5, 3),
    Shape(64, 512, 512, 512, 3, 7),
    Shape(33, 1021, 248, 520, 5, 3),
]


def both_passes(operation, tensors, dilation):
    *leaves, behind, slopes = tensors
    leaves = [leaf.detach().requires_grad_() for leaf in leaves]
    with torch.autocast("cuda", torch.bfloat16):
        outputs = operation(*leaves, behind, dilation)
    return [outputs.detach(), *torch.autograd.grad(outputs, leaves, slopes.to(outputs.dtype))]


def errors_against_float64(operation, shape, tensors=None):
    tensors = tensors or shape.drawn()
    doubles = [tensor.double() if tensor.is_floating_point() else tensor for tensor in tensors]
    expected = both_passes(reference.causal_conv_glu, doubles, shape.dilation)
    found = both_passes(operation, tensors, shape.dilation)
    return [float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True)]


@needs_nvrtc
@pytest.mark.parametrize("shape", [DEFAULT, *AWKWARD[-3:]], ids=str)
def test_the_kernels_compile_for_hopper_without_a_gpu(shape):
    assert Plan.of(*shape.shapes).program.cubin.startswith(b"\x7fELF")


def test_the_awkward_shapes_reach_every_width_of_tile():
    plans = [Plan.of(*shape.shapes) for shape in AWKWARD]
    for name in plans[0].products:
        assert {plan.products[name].columns for plan in plans} == set(gemm.WIDTHS), name
    assert len({plan.program.digest for plan in plans}) == len(plans)


@pytest.mark.parametrize("wrong", range(4))
def test_tensors_that_do_not_fit_each_other_are_refused(wrong):
    tensors = [torch.zeros(shape) for shape in ((2, 5, 4), (6, 3, 4), (6,), (2, 5))]
    tensors[wrong] = tensors[wrong][..., 1:]
    with pytest.raises(ValueError, match="The shapes must be"):
        causal_conv_glu(*tensors, 1)


@on_hopper
@pytest.mark.parametrize("shape", AWKWARD, ids=str)
def test_outputs_and_gradients_are_as_near_float64_as_pytorchs_own(shape):
    assert fingerprint(*shape.shapes)
    fused = errors_against_float64(causal_conv_glu, shape)
    stock = errors_against_float64(reference.causal_conv_glu, shape)
    assert all(a < max(1.2 * b, 4e-3) for a, b in zip(fused, stock, strict=True)), (fused, stock)


@on_hopper
@pytest.mark.parametrize("rows", [1, DEFAULT.batch])
def test_each_place_may_look_back_as_far_as_it_likes(rows):
    tensors = DEFAULT.drawn()
    random = torch.Generator().manual_seed(1)
    tensors[3] = torch.randint(6, (rows, DEFAULT.length), generator=random).cuda()
    tensors[3].clamp_(max=torch.arange(DEFAULT.length).cuda())
    assert max(errors_against_float64(causal_conv_glu, DEFAULT, tensors)) < 6e-3


@on_hopper
@pytest.mark.parametrize("shape", [DEFAULT, AWKWARD[2], AWKWARD[4]], ids=str)
def test_what_fresh_memory_holds_reaches_no_result(shape, monkeypatch):
    tensors = shape.drawn()
    plain = both_passes(causal_conv_glu, tensors, shape.dilation)

    def poisoned(tensor, *sizes, **options):
        return tensor.new_full(sizes, torch.nan, **options)

    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)
    assert all(map(torch.equal, plain, both_passes(causal_conv_glu, tensors, shape.dilation)))


@on_hopper
@pytest.mark.parametrize("shape", [DEFAULT, AWKWARD[2], AWKWARD[-1]], ids=str)
def test_a_shard_has_the_same_bits_alone_as_among_others(shape):
    shards = [shape.drawn(seed) for seed in range(4)]
    alone = [both_passes(causal_conv_glu, shard, shape.dilation) for shard in shards]
    torch.cuda.synchronize()
    together = []
    for shard in shards * 3:
        with torch.cuda.stream(torch.cuda.Stream()):
            together.append(both_passes(causal_conv_glu, shard, shape.dilation))
    torch.cuda.synchronize()
    for first, second in zip(alone * 3, together, strict=True):
        assert all(map(torch.equal, first, second))


@on_hopper
def test_nothing_crosses_the_start_of_a_row_or_of_a_document():
    inputs, weight, bias, behind, slopes = tensors = DEFAULT.drawn()
    behind.fill_(1000)[:, 50:] = torch.arange(DEFAULT.length - 50)
    clean = both_passes(causal_conv_glu, tensors, 2)
    inputs[:, 50:] = slopes[:, 50:] = torch.nan
    poisoned = both_passes(causal_conv_glu, [inputs, weight, bias, behind, slopes], 2)
    assert all(torch.equal(clean[i][:, :50], poisoned[i][:, :50]) for i in range(2))


@on_hopper
def test_bits_do_not_depend_on_where_the_tensors_lie():
    def misaligned(tensor):
        return tensor.new_empty(tensor.numel() + 1)[1:].view(tensor.shape).copy_(tensor)

    def strided(tensor):
        return torch.stack([tensor, tensor], dim=-1)[..., 0]

    tensors = DEFAULT.drawn()
    tensors[0], tensors[-1] = tensors[0].bfloat16(), tensors[-1].bfloat16()
    plain = both_passes(causal_conv_glu, tensors, 2)
    for move in (misaligned, strided):
        assert all(map(torch.equal, plain, both_passes(causal_conv_glu, map(move, tensors), 2)))
