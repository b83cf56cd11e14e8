"""Small training problems of awkward shapes, and how far a trainer is from float64 on them."""

from dataclasses import dataclass, replace
from math import ceil

import pytest
import torch

from apple_kernels.mlp import Mlp, Optimizer, Run, reference

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@dataclass(frozen=True)
class Problem:
    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    kind: str
    batch_size: int
    pixels: bool = False
    decays: bool = False
    proximal: bool = False

    def __str__(self):
        widths = "-".join(map(str, (self.inputs, *self.hidden, self.outputs)))
        traits = "-pixels" * self.pixels + "-decay" * self.decays + "-proximal" * self.proximal
        return f"{widths}-{self.kind}-batch{self.batch_size}{traits}"

    @property
    def mlp(self):
        loss = "squared_error" if self.outputs == 1 else "cross_entropy"
        return Mlp(self.inputs, self.hidden, self.outputs, loss)

    @property
    def optimizer(self):
        # A small epsilon would hide the gradient's scale, and blow up rounding around zero.
        decay = {"sgd": 0.1, "adam": 1.0}[self.kind] * self.decays
        proximal = 20.0 * self.proximal
        return Optimizer(self.kind, self.batch_size, decay, (0.8, 0.95), 0.01, proximal)

    def run(self, seed=0, rows=97, steps=6):
        """A run whose last batch is a third full, and whose every step has its own rate."""
        random = torch.Generator().manual_seed(seed)
        length = (steps - 1) * self.batch_size + ceil(self.batch_size / 3)
        rate = {"sgd": 0.05, "adam": 0.01}[self.kind] / (self.inputs + sum(self.hidden)) ** 0.5
        return Run(
            weights_P=self._weights(random),
            inputs_ND=self._inputs(rows, random),
            targets_N=self._targets(rows, random),
            order_M=torch.randint(rows, (length,), generator=random, dtype=torch.int32),
            rates_T=rate * (0.5 + torch.rand(steps, generator=random)),
        )

    def _weights(self, random):
        weights_P = torch.randn(self.mlp.size, generator=random)
        for matrix, bias in self.mlp.layers(weights_P):
            matrix /= len(matrix) ** 0.5
            bias *= 0.5
        return weights_P

    def _inputs(self, rows, random):
        if self.pixels:
            return torch.randint(256, (rows, self.inputs), generator=random, dtype=torch.uint8)
        return torch.randn(rows, self.inputs, generator=random)

    def _targets(self, rows, random):
        if self.outputs == 1:
            return 3 + torch.randn(rows, generator=random)
        # Skewed, so that the bias's gradient is more than noise; the last class is among them.
        return self.outputs - 1 - (torch.rand(rows, generator=random) ** 3 * self.outputs).long()


def away_from_the_kink(mlp, run):
    """The run, with its first input made a switch that turns each hidden unit firmly on or off.

    Where rounding moves a sum across zero, a whole term of the gradient comes or goes. That noise
    would force a tolerance on bfloat16 which real mistakes pass too.
    """
    weights_P, inputs_ND = run.weights_P.clone(), run.inputs_ND.clone()
    for matrix, bias in mlp.layers(weights_P)[:-1]:
        matrix *= 0.2
        matrix[:, 0] = 0
        bias.sign_()
        bias[0] = -1  # so this unit repeats the switch to the next layer
        matrix[0] = -2 * bias
    on = 255 if inputs_ND.dtype == torch.uint8 else 1
    inputs_ND[:, 0] = torch.arange(len(inputs_ND)) % 2 * on
    return replace(run, weights_P=weights_P, inputs_ND=inputs_ND)


def errors_against_float64(mlp, optimizer, run, trained):
    """The relative errors of the loss, and of how far each matrix and each bias has moved."""
    expected = reference.train(mlp, optimizer, run, torch.float64)
    errors = errors_of_moves(mlp, run.weights_P, expected.weights_P, trained.weights_P)
    return errors | {"loss": abs(trained.loss / expected.loss - 1)}


def errors_of_moves(mlp, start_P, expected_P, found_P):
    moves, misses = mlp.layers(expected_P - start_P), mlp.layers(expected_P - found_P)
    errors = {}
    for layer, pairs in enumerate(zip(misses, moves, strict=True)):
        for name, miss, move in zip(("matrix", "bias"), *pairs, strict=True):
            errors[f"{name} {layer}"] = float(miss.norm() / move.norm())
    return errors


def same_bits(first, second):
    return first.loss == second.loss and torch.equal(
        first.weights_P.view(torch.int32), second.weights_P.view(torch.int32)
    )


# Between them: planes in registers, in shared and in global memory; rows kept and fetched twice;
# one tile of outputs and many; batches of one pass and of several; clusters of 1 to 16 blocks;
# shares that are fetched, and shares of 1 to 16 outputs that are pushed.
ONE_HIDDEN_LAYER = [
    Problem(1, (5,), 2, "sgd", 1),
    Problem(13, (64,), 1, "adam", 32, decays=True),
    Problem(15, (40,), 17, "sgd", 7, decays=True),
    Problem(64, (256,), 1, "sgd", 128),
    Problem(128, (100,), 100, "adam", 50),
    Problem(784, (128,), 10, "sgd", 64, pixels=True),
    Problem(784, (128,), 10, "adam", 64, pixels=True, decays=True),
    Problem(785, (200,), 16, "sgd", 200, pixels=True, decays=True),
    Problem(1100, (128,), 3, "adam", 128, decays=True),
    Problem(1100, (64,), 2, "adam", 32),
    Problem(3072, (300,), 1000, "adam", 64, pixels=True),
    Problem(5000, (33,), 2, "sgd", 64),
    Problem(31, (512,), 33, "adam", 300, decays=True),
    Problem(15, (40,), 17, "sgd", 7, decays=True, proximal=True),
    Problem(300, (100,), 3, "adam", 150, proximal=True),
    Problem(20, (250,), 1, "sgd", 7, decays=True),
    Problem(400, (40,), 16, "adam", 33, proximal=True),
    Problem(500, (20,), 9, "sgd", 48),
    Problem(410, (45,), 5, "adam", 40, decays=True),
]

# Also: blocks that own no hidden unit, no middle unit, one tile of them and two; each in
# both stacks; and Adam's moments in one word and in two.
TWO_HIDDEN_LAYERS = [
    Problem(2, (3, 2), 2, "sgd", 1),
    Problem(784, (128, 64), 10, "sgd", 64, pixels=True),
    Problem(784, (256, 128), 10, "adam", 64, pixels=True, decays=True),
    Problem(40, (9, 250), 1, "sgd", 100, decays=True),
    Problem(130, (500, 20), 35, "adam", 128, decays=True),
    Problem(1100, (70, 100), 17, "sgd", 150, proximal=True),
    Problem(40, (9, 100), 1, "sgd", 33, decays=True),
    Problem(900, (100, 50), 16, "adam", 64, proximal=True),
    Problem(30, (250, 20), 5, "adam", 48, decays=True),
    Problem(2500, (200, 40), 20, "adam", 150),
]

OTHER_DEPTHS = [
    Problem(13, (), 1, "sgd", 32, decays=True),
    Problem(785, (), 10, "adam", 64, pixels=True),
    Problem(50, (33, 17), 3, "adam", 20, decays=True),
    Problem(300, (200, 150, 9), 1, "sgd", 128),
    Problem(20, (513,), 5, "sgd", 16),
    Problem(50, (33, 17), 3, "adam", 20, decays=True, proximal=True),
]
