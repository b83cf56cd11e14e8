"""A peer: all shards' MLPs at once, with the whole step by `torch.compile`."""

from functools import cached_property

import torch
from torch import Tensor

from apple_kernels.mlp import Optimizer
from benchmarks.mlp_gpu import GraphedBmm
from benchmarks.mnist_shards import BATCH_SIZE

ADAM = Optimizer("adam", BATCH_SIZE)


class Compiled(GraphedBmm):
    """Its products read bfloat16 copies of the weights, which the update keeps fresh."""

    @cached_property
    def state(self) -> list[list[Tensor]]:
        """For each parameter: its copy, its moments, and the count of steps."""
        torch.compiler.reset()
        self.inputs_ND = self.inputs_ND.bfloat16()
        self.compiled = torch.compile(self._step, fullgraph=True, dynamic=False)
        return [
            [part.bfloat16(), torch.zeros_like(part), torch.zeros_like(part), part.new_zeros(())]
            for part in self.parameters
        ]

    def step(self, rows_SB: Tensor) -> None:
        state = self.state
        self.compiled(rows_SB, state)

    def reset(self) -> None:
        super().reset()
        for part, (rounded, *rest) in zip(self.parameters, self.state, strict=True):
            rounded.copy_(part)
            torch._foreach_zero_(rest)

    def _step(self, rows_SB: Tensor, state: list[list[Tensor]]) -> None:
        gradients = self._gradients(rows_SB, [rounded for rounded, *_ in state])
        first, second = ADAM.betas
        for part, gradient, own in zip(self.parameters, gradients, state, strict=True):
            rounded, mean, square, steps = own
            direction = gradient.float()
            if self.adam:
                steps += 1
                mean = mean.lerp_(direction, 1 - first) / (1 - first**steps)
                square = square.lerp_(direction**2, 1 - second) / (1 - second**steps)
                direction = mean / (square.sqrt() + ADAM.epsilon)
            rounded.copy_(part.sub_(self.rate * direction))

    def _gradients(self, rows_SB: Tensor, parameters: list[Tensor]) -> list[Tensor]:
        values = [self.inputs_ND[rows_SB]]
        for matrix, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
            values.append((values[-1] @ matrix + bias).relu())
        chances = ((values[-1] @ parameters[-2]).float() + parameters[-1]).softmax(-1)
        errors = ((chances - self.one_hot_NC[rows_SB]) / BATCH_SIZE).bfloat16()
        gradients: list[Tensor] = []
        for matrix in parameters[-2::-2]:
            inputs = values.pop()
            gradients[:0] = inputs.mT @ errors, errors.sum(1, keepdim=True)
            if values:
                errors = (errors @ matrix.mT) * (inputs > 0)
        return gradients
