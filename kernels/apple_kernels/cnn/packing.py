"""Where each number of a flat state lies among the kernels' weights."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from apple_kernels.cnn.plan import Plan, padded
from apple_kernels.cnn.problem import BAND


def sources(plan: Plan) -> Tensor:
    """For each of the kernels' weights its place in the state, from 1. Padding has 0."""
    net = plan.net
    *levels, head_OF, bias_O = net.tensors(torch.arange(1, net.size + 1))
    parts = []
    for level in range(len(net.hidden)):
        kernel_OIYX, *norm = levels[5 * level : 5 * level + 5]
        if not level:  # a row of taps counts as channels
            kernel_OIYX = kernel_OIYX.permute(0, 3, 1, 2).flatten(1, 2)[..., None]
        kernel_TOI = _widened(_widened(kernel_OIYX.flatten(2).permute(2, 1, 0)).mT)
        taps, outputs, inputs = kernel_TOI.shape
        # The order in which the tensor cores hold a sum: see `publish` in cuda/update.cuh.
        split = kernel_TOI.reshape(taps, outputs // BAND, 8, 2, inputs // BAND, 2, 4, 2)
        parts += [split.permute(1, 4, 0, 5, 2, 6, 3, 7), _widened(torch.stack(norm)).T]
    cells = math.prod(net.sides(len(net.hidden)))
    parts += [_widened(head_OF.view(net.outputs, -1, cells).mT), bias_O]
    packed = torch.cat([part.flatten() for part in parts])
    return functional.pad(packed, (0, plan.parameters - len(packed)))


def places(sources_W: Tensor, size: int) -> Tensor:
    """For each number of the state, its place among the weights."""
    return sources_W.argsort()[-size:]


def _widened(tensor: Tensor) -> Tensor:
    return functional.pad(tensor, (0, padded(tensor.shape[-1]) - tensor.shape[-1]))
