"""The fused causal convolution and GLU, forward and backward, against PyTorch's on a GPU.

Usage: python -m benchmarks.conv_glu [--json FILE]

The peers get their weights in bfloat16, while the kernel rounds float32 ones in its own time.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from apple_kernels.conv_glu import causal_conv_glu, reference
from benchmarks.kernel_figures import Figure, card, gpu_seconds, least_gpu_seconds, parser, report

SHAPES = [(8, 128, 96), (64, 256, 128), (64, 512, 512)]
"""Batch, length and channels. The first is the default of `gated-conv`."""
TAPS = 3

Work = Callable[[], object]


def by_conv1d(inputs_BCT: Tensor, weight_OCK: Tensor, bias_O: Tensor) -> Tensor:
    """It knows nothing of documents, and so has less to do."""
    padded_BCT = functional.pad(inputs_BCT, (TAPS - 1, 0))
    return functional.glu(functional.conv1d(padded_BCT, weight_OCK, bias_O), 1)


def by_conv2d(inputs_BTC: Tensor, weight_OKC: Tensor, bias_O: Tensor) -> Tensor:
    """The same with channels last, which spares cuDNN a change of layout."""
    padded_BTC = functional.pad(inputs_BTC, (0, 0, TAPS - 1, 0))
    images = (tensor[:, None].permute(0, 3, 1, 2) for tensor in (padded_BTC, weight_OKC))
    return functional.glu(functional.conv2d(*images, bias_O).permute(0, 2, 3, 1)[:, 0])


def both_passes(operation: Callable[..., Tensor], leaves: Sequence[Tensor], *rest: object) -> Work:
    leaves = [leaf.detach().contiguous().requires_grad_() for leaf in leaves]
    slopes = torch.randn_like(leaves[0])
    return lambda: torch.autograd.grad(operation(*leaves, *rest), leaves, slopes)


def contenders(batch: int, length: int, width: int) -> tuple[Work, dict[str, Work]]:
    inputs = torch.randn(batch, length, width, device="cuda").bfloat16()
    weight = torch.randn(2 * width, TAPS, width, device="cuda") / (TAPS * width) ** 0.5
    bias = torch.randn(2 * width, device="cuda")
    behind = torch.arange(length, device="cuda").repeat(batch, 1)
    halves = (inputs, weight.bfloat16(), bias.bfloat16())
    forms = {
        "`conv1d`": (by_conv1d, (inputs.mT, halves[1].mT, halves[2])),
        "`conv2d`, channels last": (by_conv2d, halves),
        "reference": (reference.causal_conv_glu, halves, behind, 1),
    }
    peers = {}
    for name, (operation, *arguments) in forms.items():
        peers[f"{name}, eager"] = both_passes(operation, *arguments)
        compiled = torch.compile(operation, dynamic=False)
        peers[f"{name}, compiled"] = both_passes(compiled, *arguments)
    return both_passes(causal_conv_glu, (inputs, weight, bias), behind, 1), peers


def compare(batch: int, length: int, width: int) -> Iterator[Figure]:
    fused, peers = contenders(batch, length, width)
    torch.cuda.synchronize()
    places, weights = batch * length, 2 * width * TAPS * width
    least = least_gpu_seconds(6 * places * weights, torch.bfloat16, 8 * (places * width + weights))
    for graphed in (True, False):
        case = f"{batch} x {length} x {width}{', in a graph' * graphed}"
        seconds = gpu_seconds(fused, graphed)
        for name, peer in peers.items():
            theirs = gpu_seconds(peer, graphed)
            yield Figure("conv-glu", case, seconds, name, theirs, least, card(), target=1.5)


def figures(data: Path = Path()) -> Iterator[Figure]:
    torch.backends.cudnn.benchmark = True
    for shape in SHAPES:
        yield from compare(*shape)


if __name__ == "__main__":
    report(figures(), parser(__doc__).parse_args().json)
