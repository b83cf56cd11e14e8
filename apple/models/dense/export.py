"""The `linear` and `mlp` architectures in ONNX."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from apple.data.schema import Schema
from apple.export.graph import Graph
from apple.export.products import Bytes, Floats
from apple.models.checkpoint import Checkpoint
from apple.models.features import input_width
from apple.models.scaling import Scaling
from apple.recipe import Recipe

FirstProduct = Callable[[Checkpoint, NDArray[np.float32]], str]
"""Multiplies the inputs with a shard's first matrix. What the shards share is computed once."""


@dataclass(frozen=True)
class DenseGraph:
    graph: Graph
    recipe: Recipe
    schema: Schema
    int8: bool

    def inputs(self) -> FirstProduct:
        if self.recipe.backbone:
            width = input_width(self.recipe, self.schema)
            rows = Floats(self.graph, self.graph.input("features", np.float32, [width]))
            return lambda _, matrix_DH: rows.times(matrix_DH)
        return self._pixels(self.schema.image_shape) if self.schema.image_shape else self._table()

    def answer(self, first: FirstProduct, shard: Checkpoint) -> str:
        graph, tensors, last = self.graph, shard.tensors, len(self.recipe.hidden)
        values = graph.op("Add", first(shard, tensors["layers.0.weight"]), tensors["layers.0.bias"])
        for layer in range(1, last + 1):
            active = graph.op("Relu", values)
            # The last layer is so narrow that rounding its inputs would cost more than it saves.
            rounded = self.int8 and layer < last
            rows = Bytes.of_activations(graph, active) if rounded else Floats(graph, active)
            product = rows.times(tensors[f"layers.{layer}.weight"])
            values = graph.op("Add", product, tensors[f"layers.{layer}.bias"])
        if self.schema.task == "classify":
            return graph.op("Softmax", values, axis=1)
        target = Scaling.stored(shard, "target")
        spread = graph.op("Mul", graph.cast(values, np.float64), target.spread_K)
        return graph.op("Add", spread, target.center_K)

    def _pixels(self, shape: tuple[int, int, int]) -> FirstProduct:
        graph = self.graph
        flat = graph.op("Flatten", graph.input("pixels", np.uint8, shape))
        rows = Bytes(graph, flat) if self.int8 else Floats(graph, graph.cast(flat, np.float32))
        return lambda _, matrix_DH: rows.times(matrix_DH / np.float32(255))

    def _table(self) -> FirstProduct:
        """The matrix has rows for the numbers, then for their missing flags and the buckets."""
        graph, parts = self.graph, []
        if count := sum(column.type != "category" for column in self.schema.columns):
            numbers = graph.input("numbers", np.float64, [count])
            parts.append(graph.cast(graph.op("IsNaN", graph.cast(numbers, np.float32)), np.float32))
        if self.recipe.buckets:
            parts.append(graph.input("buckets", np.float32, [self.recipe.buckets]))
        joined = graph.op("Concat", *parts, axis=1)
        counts = Bytes.of_counts(graph, joined) if self.int8 else Floats(graph, joined)

        def product(shard: Checkpoint, matrix_DH: NDArray[np.float32]) -> str:
            counted = counts.times(matrix_DH[count:])
            if not count:
                return counted
            # Never rounded: they are few, and one far out would drown the rest of its row.
            scaled = Floats(graph, Scaling.stored(shard, "numbers").onnx(graph, numbers))
            return graph.op("Add", counted, scaled.times(matrix_DH[:count]))

        return product
