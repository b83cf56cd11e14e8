"""What an MLP trainer is asked to do, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

from torch import Tensor


@dataclass(frozen=True)
class Mlp:
    """Dense layers with ReLU between them. With no hidden layer it is a linear model."""

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    loss: Literal["cross_entropy", "squared_error"]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's inputs and outputs."""
        return list(pairwise((self.inputs, *self.hidden, self.outputs)))

    @cached_property
    def size(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in self.shapes)

    def layers(self, weights_P: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Views of flat weights: for each layer its matrix [inputs, outputs], then its bias."""
        layers = []
        for inputs, outputs in self.shapes:
            layer, weights_P = weights_P.tensor_split([(inputs + 1) * outputs])
            layers.append((layer[:-outputs].view(inputs, outputs), layer[-outputs:]))
        return layers


@dataclass(frozen=True)
class Optimizer:
    """Plain SGD, or Adam from zero moments. Weight decay is decoupled, and spares the biases."""

    kind: Literal["sgd", "adam"]
    batch_size: int
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    proximal: float = 0.0
    """FedProx: the gradient of each weight and bias gains this times its move since the start."""


@dataclass(frozen=True)
class Run:
    """One shard's part in a launch. No tensor of it is changed.

    Step t takes the rows `order_M[t * batch_size : (t + 1) * batch_size]`, so only the last batch
    can be short, and descends the mean of their losses.
    """

    weights_P: Tensor  # float32
    inputs_ND: Tensor  # float32, or uint8 pixels that stand for value / 255
    targets_N: Tensor  # int64 classes, or float32 values
    order_M: Tensor  # int32 rows, at least one
    rates_T: Tensor  # float32: each step's learning rate


@dataclass(frozen=True)
class Trained:
    weights_P: Tensor  # float32, on the CPU
    loss: float
    """The mean loss over the rows of the run, each taken before its step."""


@dataclass(frozen=True)
class Privacy:
    """DP-SGD. Its batches are drawn, so it does not read the optimizer's `batch_size`."""

    sample_rate: float
    """The chance of each unit to be in a step."""
    clip: float
    noise: float
    """The standard deviation of the noise on a step's sum of gradients, in clips."""


class Keys(NamedTuple):
    """ChaCha20's 32 bytes for each purpose. A step's number is its nonce."""

    units: bytes
    records: bytes
    gradients: bytes

    def __repr__(self) -> str:
        return "Keys(...)"


@dataclass(frozen=True)
class PrivateRun:
    """One shard's part in a private launch. It may have no rows, or no steps.

    A step draws each unit by itself, takes one row of each that it drew, and descends the sum of
    their clipped gradients and the noise, over `divisor`.
    """

    weights_P: Tensor
    inputs_ND: Tensor
    targets_N: Tensor
    members_N: Tensor  # int32: each row once, unit by unit
    bounds_V: Tensor  # int32: where each unit starts among them, and then N
    rates_T: Tensor
    first_step: int
    divisor: float
    keys: Keys
