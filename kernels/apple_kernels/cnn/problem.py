"""What the trainer of convolutional networks is asked to do, and what it gives back."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

BAND = 16
"""The kernels round each width up to a multiple of this."""


@dataclass(frozen=True)
class ConvNet:
    """For each width a convolution, a halving by the maximum, a batch normalisation and a ReLU.
    Then a dropout and a linear layer. The first convolution has 5 x 5 taps, the others 3 x 3."""

    image: tuple[int, int, int]
    """Height, width and colours."""
    hidden: tuple[int, ...]
    outputs: int
    loss: Literal["cross_entropy", "soft_cross_entropy", "squared_error"]

    def sides(self, halvings: int) -> tuple[int, int]:
        return -(-self.image[0] >> halvings), -(-self.image[1] >> halvings)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """In the order of a `state_dict`: for each width the convolution's weights, and the
        normalisation's scale, shift, running mean and variance. Then the last weights and bias."""
        shapes: list[tuple[int, ...]] = []
        for level, width in enumerate(self.hidden):
            taps = (self.hidden[level - 1], 3, 3) if level else (self.image[2], 5, 5)
            shapes += [(width, *taps), *[(width,)] * 4]
        features = self.hidden[-1] * math.prod(self.sides(len(self.hidden)))
        return [*shapes, (self.outputs, features), (self.outputs,)]

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def tensors(self, state_P: Tensor) -> list[Tensor]:
        """Views of a flat state."""
        parts = torch.split(state_P, [math.prod(shape) for shape in self.shapes])
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]


@dataclass(frozen=True)
class Optimizer:
    """AdamW from zero moments. The decay spares the biases and the normalisations."""

    batch_size: int
    weight_decay: float = 0.0
    dropout: float = 0.0
    proximal: float = 0.0
    """FedProx: each gradient gains this times its weight's move since the start."""
    temperature: float = 1.0
    """Divides the logits, and its square multiplies the cross entropy."""
    betas: tuple[float, float] = (0.9, 0.99)
    epsilon: float = 1e-8


@dataclass(frozen=True)
class Augmentation:
    shift: int = 0
    flip: bool = False
    warp: float = 0.0


@dataclass(frozen=True)
class Run:
    """One shard's part in a launch. No tensor of it is changed."""

    state_P: Tensor  # float32
    pixels_NHWC: Tensor  # uint8, which stand for value / 255
    targets_N: Tensor  # int64 classes, or float32 values, or float32 [N, outputs] probabilities
    rows_TB: Tensor  # int32: each step's batch
    rates_T: Tensor  # float32
    draws: int = 0
    """The key of the Philox stream that augments. Each image of each step takes eight words."""
    noise: int = 0
    """The key of the one for the dropout."""


@dataclass(frozen=True)
class Trained:
    state_P: Tensor  # on the CPU
    loss: float
    """The mean of the steps'."""


def check(net: ConvNet, optimizer: Optimizer, run: Run) -> None:
    """Before a kernel reads past the end of a tensor."""
    rows, steps, classifies = len(run.targets_N), run.rates_T.numel(), net.loss == "cross_entropy"
    targets = (rows, net.outputs) if net.loss == "soft_cross_entropy" else (rows,)
    if not rows or not steps:
        raise ValueError("A run needs at least one image and one step.")
    for name, dtype, shape in (
        ("state_P", torch.float32, (net.size,)),
        ("pixels_NHWC", torch.uint8, (rows, *net.image)),
        ("targets_N", torch.int64 if classifies else torch.float32, targets),
        ("rows_TB", torch.int32, (steps, optimizer.batch_size)),
        ("rates_T", torch.float32, (steps,)),
    ):
        given = getattr(run, name)
        if (given.dtype, given.shape) != (dtype, shape):
            raise ValueError(
                f"Give a run's {name} as {dtype} {list(shape)}, "
                f"not as {given.dtype} {list(given.shape)}."
            )
    indices = [("row", run.rows_TB, rows), ("class", run.targets_N, net.outputs)]
    for what, tensor, count in indices[: 1 + classifies]:
        least, most = map(int, torch.aminmax(tensor))
        if least < 0 or most >= count:
            wrong = least if least < 0 else most
            raise ValueError(f"A run names {what} {wrong}, but they go from 0 to {count - 1}.")
