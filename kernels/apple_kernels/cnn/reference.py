"""The same training in plain PyTorch and float64, on images that are augmented already."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from apple_kernels.cnn.plan import padded
from apple_kernels.cnn.problem import ConvNet, Optimizer, Run, Trained

Pool = Callable[[int, Tensor], Tensor]


def train(net: ConvNet, optimizer: Optimizer, run: Run, pool: Pool | None = None) -> Trained:
    """`pool` halves each level's maps instead, and the operands are then rounded to bfloat16.

    With the kernels' own pooled values, both take the same side of every maximum and ReLU.
    """
    tensors = [tensor.double() for tensor in net.tensors(run.state_P)]
    weights = [t.requires_grad_() for index, t in enumerate(tensors) if index % 5 < 3]
    anchors = [weight.detach().clone() for weight in weights]
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    (first, second), noise, total = optimizer.betas, np.random.Philox(key=run.noise), 0.0

    def thinned(maps_BCHW: Tensor) -> Tensor:
        batch, channels, height, width = maps_BCHW.shape
        words_BHWC = noise.random_raw((batch, height, width, padded(channels)))[..., :channels]
        draws_BHWC = torch.from_numpy((words_BHWC >> np.uint64(40)) * 2.0**-24)
        kept_BCHW = draws_BHWC.permute(0, 3, 1, 2) >= optimizer.dropout
        return maps_BCHW * kept_BCHW / (1 - optimizer.dropout)

    for count, (rows_B, rate) in enumerate(zip(run.rows_TB, run.rates_T, strict=True), 1):
        outputs_BC = _outputs(tensors, run.pixels_NHWC[rows_B], thinned, pool)
        if net.loss == "squared_error":
            loss = (outputs_BC[:, 0] - run.targets_N[rows_B]).square().mean() / 2
        else:
            heat = optimizer.temperature
            loss = heat**2 * functional.cross_entropy(outputs_BC / heat, run.targets_N[rows_B])
        total += loss.item()
        slopes = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, slope, anchor, mean, square in zip(
                weights, slopes, anchors, means, squares, strict=True
            ):
                pulled = slope + optimizer.proximal * (weight - anchor)
                mean.lerp_(pulled, 1 - first)
                square.lerp_(pulled.square(), 1 - second)
                root = (square / (1 - second**count)).sqrt() + optimizer.epsilon
                decay = optimizer.weight_decay * weight if weight.dim() > 1 else 0
                weight.sub_(rate * (mean / (1 - first**count) / root + decay))
    return Trained(torch.cat([t.detach().flatten() for t in tensors]), total / len(run.rates_T))


def _outputs(
    tensors: Sequence[Tensor],
    pixels_BHWC: Tensor,
    thinned: Callable[[Tensor], Tensor],
    pool: Pool | None,
) -> Tensor:
    def rounded(values: Tensor) -> Tensor:
        return values + (values.bfloat16() - values).detach() if pool else values

    maps = pixels_BHWC.permute(0, 3, 1, 2).double() / 255
    for level in range(len(tensors) // 5):
        kernel, scale, shift, mean, variance = tensors[5 * level : 5 * level + 5]
        maps = functional.conv2d(rounded(maps) if level else maps, rounded(kernel), padding="same")
        maps = pool(level, maps) if pool else functional.max_pool2d(maps, 2, ceil_mode=True)
        maps = functional.batch_norm(maps, mean, variance, scale, shift, training=True).relu()
    return functional.linear(thinned(maps).flatten(1), *tensors[-2:])
