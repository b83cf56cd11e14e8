"""Shards of one shape that answer together, and what they answer in plain PyTorch."""

from dataclasses import dataclass

import torch
from torch import Tensor

from apple_kernels.mlp.problem import Mlp
from apple_kernels.mlp.reference import forward


@dataclass(frozen=True)
class Jury:
    """Its answer is the sum of each shard's probabilities, or value, times that shard's share."""

    mlp: Mlp
    weights_SP: Tensor  # float32
    shares_S: Tensor  # float64, as are the rest
    centers_SK: Tensor
    spreads_SK: Tensor
    """A shard's first K inputs are numbers, less its centers, over its spreads.

    That is 0 where the number is NaN or the spread is 0.
    """
    farthest: float
    """The most that such an input may be, either way."""

    def check(self, inputs_ND: Tensor, numbers_NK: Tensor) -> None:
        shards, rows, count = len(self.shares_S), len(inputs_ND), numbers_NK.shape[-1]
        if not shards or count > self.mlp.inputs:
            raise ValueError("A jury needs a shard, and an input for each of its numbers.")
        # Scaled numbers have no place among pixels.
        has_pixels = inputs_ND.dtype == torch.uint8 and not count
        wanted = {
            "weights": (self.weights_SP, (shards, self.mlp.size), torch.float32),
            "shares": (self.shares_S, (shards,), torch.float64),
            "centers": (self.centers_SK, (shards, count), torch.float64),
            "spreads": (self.spreads_SK, (shards, count), torch.float64),
            "inputs": (
                inputs_ND,
                (rows, self.mlp.inputs),
                torch.uint8 if has_pixels else torch.float32,
            ),
            "numbers": (numbers_NK, (rows, count), torch.float64),
        }
        for name, (tensor, shape, dtype) in wanted.items():
            if (tensor.shape, tensor.dtype) != (shape, dtype):
                raise ValueError(
                    f"The {name} of this vote must be {dtype} of shape {list(shape)}, "
                    f"but are {tensor.dtype} of shape {list(tensor.shape)}."
                )

    def reference(self, inputs_ND: Tensor, numbers_NK: Tensor) -> Tensor:
        """Its answers [N, outputs], in float64 throughout."""
        values_ND = inputs_ND.double() / (255 if inputs_ND.dtype == torch.uint8 else 1)
        answers_NC = values_ND.new_zeros(len(values_ND), self.mlp.outputs)
        shards = zip(self.weights_SP, self.shares_S, self.centers_SK, self.spreads_SK, strict=True)
        for weights_P, share, center_K, spread_K in shards:
            scaled_NK = ((numbers_NK - center_K) / spread_K).clamp(-self.farthest, self.farthest)
            values_ND[:, : len(center_K)] = scaled_NK.nan_to_num(0) * (spread_K != 0)
            outputs_NC = forward(self.mlp, weights_P.double(), values_ND)
            classifies = self.mlp.loss == "cross_entropy"
            answers_NC += share * (outputs_NC.softmax(1) if classifies else outputs_NC)
        return answers_NC
