"""DP-SGD for dense layers. An example's gradient is an outer product, so it is never formed."""

from dataclasses import dataclass

import torch
from torch import Tensor

from apple.privacy.descent import Run, clip_factors, descend
from apple.recipe import Device
from apple_kernels.mlp import Mlp
from apple_kernels.scratch import Scratch

ROWS_AT_ONCE = {"cpu": 256, "cuda": 16_384}


def train(
    mlp: Mlp, run: Run, start_P: Tensor, inputs_ND: Tensor, targets_N: Tensor, device: Device
) -> Tensor:
    """In plain PyTorch, for the devices and shapes that the fused kernel does not take."""
    decays_P = torch.zeros(mlp.size)
    for matrix, _ in mlp.layers(decays_P):
        matrix.fill_(1)
    with Scratch(device) as scratch, torch.no_grad():
        data = scratch.reach(inputs_ND), scratch.reach(targets_N)
        return descend(run, start_P, decays_P, DenseSums(mlp, run.recipe.clip, *data), scratch)


@dataclass(frozen=True)
class DenseSums:
    """A `ClippedSum`."""

    mlp: Mlp
    clip: float
    inputs_ND: Tensor
    targets_N: Tensor

    def __call__(self, weights_P: Tensor, rows_B: Tensor, step: int, sum_P: Tensor) -> None:
        layers, sums = self.mlp.layers(weights_P), self.mlp.layers(sum_P)
        for some_B in torch.split(rows_B, ROWS_AT_ONCE[rows_B.device.type]):
            passes = self._passes(layers, some_B)
            # The 1 is the bias's input.
            squares = [(_squares(inputs) + 1) * _squares(errors) for inputs, errors in passes]
            factors_B1 = clip_factors(torch.stack(squares).sum(0), self.clip)[:, None]
            for (matrix, bias), (inputs_BD, errors_BH) in zip(sums, passes, strict=True):
                errors_BH *= factors_B1
                matrix += (errors_BH.T @ inputs_BD).T
                bias += errors_BH.sum(0)
                inputs_BD.zero_()  # freed memory goes to the next caller as it is

    def _passes(
        self, layers: list[tuple[Tensor, Tensor]], rows_B: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """For each layer its inputs, and the gradient of each example's loss at its outputs."""
        first_BD, targets_B = self.inputs_ND.index_select(0, rows_B), self.targets_N[rows_B]
        inputs = [first_BD / 255 if first_BD.dtype == torch.uint8 else first_BD]
        for matrix, bias in layers[:-1]:
            inputs.append(torch.addmm(bias, inputs[-1], matrix).relu_())
        outputs_BC = torch.addmm(layers[-1][1], inputs[-1], layers[-1][0])
        if self.mlp.loss == "squared_error":
            errors = [outputs_BC - targets_B[:, None]]
        else:
            classes_C = torch.arange(self.mlp.outputs, device=rows_B.device)
            errors = [outputs_BC.softmax(1) - (targets_B[:, None] == classes_C).float()]
        for (matrix, _), active_BH in zip(layers[:0:-1], inputs[:0:-1], strict=True):
            errors.insert(0, (errors[0] @ matrix.T) * (active_BH > 0))
        return list(zip(inputs, errors, strict=True))


def _squares(values_BD: Tensor) -> Tensor:
    norms_B: Tensor = torch.linalg.vector_norm(values_BD, dim=1)
    return norms_B.square()
