"""Standardised numbers. A scaling belongs to a stage, and sees only what that stage sees."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from apple.models.checkpoint import Checkpoint

if TYPE_CHECKING:
    from apple.export.graph import Graph

FARTHEST = 16.0
"""In standard deviations. One wild input must not blow up a step or outvote the other shards."""


@dataclass(frozen=True)
class Scaling:
    center_K: NDArray[np.float64]
    spread_K: NDArray[np.float64]
    """0 for a column that never varied, which then says nothing."""

    @classmethod
    def fit(cls, numbers_NK: NDArray[np.float64]) -> "Scaling":
        present_NK = ~np.isnan(numbers_NK)
        count_K = np.maximum(present_NK.sum(0), 1)
        filled_NK = np.where(present_NK, numbers_NK, 0.0)
        # In units of the largest value no square overflows, and a constant has no spread at all.
        unit_K = np.maximum(np.abs(filled_NK).max(0), np.finfo(np.float64).tiny)
        filled_NK /= unit_K
        center_K = filled_NK.sum(0) / count_K
        variance_K = np.square((filled_NK - center_K) * present_NK).sum(0) / count_K
        return cls(center_K * unit_K, np.sqrt(variance_K) * unit_K)

    @classmethod
    def stored(cls, checkpoint: Checkpoint, name: str) -> "Scaling":
        return cls(checkpoint.tensors[f"{name}.center"], checkpoint.tensors[f"{name}.spread"])

    def tensors(self, name: str) -> dict[str, NDArray[np.float64]]:
        return {f"{name}.center": self.center_K, f"{name}.spread": self.spread_K}

    def apply(self, numbers_NK: NDArray[np.float64]) -> NDArray[np.float32]:
        """A missing number becomes the center."""
        with np.errstate(all="ignore"):
            scaled_NK = np.clip((numbers_NK - self.center_K) / self.spread_K, -FARTHEST, FARTHEST)
        return np.where(np.isnan(scaled_NK) | (self.spread_K == 0), 0, scaled_NK).astype(np.float32)

    def onnx(self, graph: "Graph", numbers: str) -> str:
        """`apply`. It subtracts in float64, since float32 cannot hold a date."""
        spread_K = np.where(self.spread_K == 0, np.inf, self.spread_K)
        exact = graph.op("Div", graph.op("Sub", numbers, self.center_K), spread_K)
        scaled = graph.cast(exact, np.float32)
        filled = graph.op("Where", graph.op("IsNaN", scaled), np.float32(0), scaled)
        return graph.op("Clip", filled, np.float32(-FARTHEST), np.float32(FARTHEST))

    def undo(self, scaled_NK: NDArray[np.float32]) -> NDArray[np.float64]:
        return scaled_NK * self.spread_K + self.center_K
