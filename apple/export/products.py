"""Rows times a matrix, in float or in int8.

int8 needs no calibration, so an export sees no record. Weights have a step for each output, and
activations one for each row, so that no answer depends on the other rows of its batch.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from apple.export.graph import Graph

LARGEST_WEIGHT = 64
"""Without VNNI, x86 adds pairs of products in 16 bits: 2 * 255 * 64 fits, and 127 would not."""
TINY = np.float32(1e-30)
"""The step of a row or a column of zeros."""


@dataclass(frozen=True)
class Floats:
    graph: Graph
    values: str

    def times(self, matrix_DH: NDArray[np.float32]) -> str:
        return self.graph.op("MatMul", self.values, matrix_DH)


@dataclass(frozen=True)
class Bytes:
    """Rows of uint8, each standing for (byte - zero) * step."""

    graph: Graph
    values: str
    zero: int = 0
    steps: str | None = None
    """One for each row. None stands for 1."""

    @classmethod
    def of_activations(cls, graph: Graph, values: str) -> Self:
        """For floats that are never negative."""
        return cls._rounded(graph, values, values, zero=0, finest=TINY)

    @classmethod
    def of_counts(cls, graph: Graph, values: str) -> Self:
        """For whole numbers of either sign. Up to 127 they stay exact."""
        return cls._rounded(graph, values, graph.op("Abs", values), zero=128, finest=np.float32(1))

    def times(self, matrix_DH: NDArray[np.float32]) -> str:
        graph = self.graph
        steps_H = np.maximum(np.abs(matrix_DH).max(0) / np.float32(LARGEST_WEIGHT), TINY)
        rounded_DH = np.rint(matrix_DH / steps_H).astype(np.int8)
        sums = graph.op("MatMulInteger", self.values, rounded_DH, np.uint8(self.zero))
        product = graph.op("Mul", graph.cast(sums, np.float32), steps_H)
        return graph.op("Mul", product, self.steps) if self.steps else product

    @classmethod
    def _rounded(cls, graph: Graph, values: str, sizes: str, zero: int, finest: np.float32) -> Self:
        largest = graph.op("ReduceMax", sizes, axes=[1])
        steps = graph.op("Max", graph.op("Div", largest, np.float32(255 - zero)), finest)
        in_steps = graph.op("Div", values, steps)
        rounded = graph.op("QuantizeLinear", in_steps, np.float32(1), np.uint8(zero))
        return cls(graph, rounded, zero, steps)
