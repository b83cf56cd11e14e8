"""Networks that learn from probabilities. Their checkpoints are those of their architecture."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn import functional

from apple.data.schema import Schema
from apple.models.architecture import Learned, Lesson, architecture
from apple.models.checkpoint import Checkpoint
from apple.models.dense.model import Dense
from apple.models.features import Examples
from apple.models.nets.descent import Tensors
from apple.models.nets.state import PREFIX
from apple.models.nets.supervised import Supervised
from apple.models.nets.tables import TableNet
from apple.recipe import Device, Recipe
from apple.students.teaching import Distillation
from apple_kernels.settings import KernelSettings, using


class Soft(Supervised[Any]):
    """Its targets are [rows, classes], softened by the recipe's temperature already."""

    def made_up_targets(self) -> Tensor:
        return functional.one_hot(super().made_up_targets(), self.outputs).float()

    @property
    def temperature(self) -> float:
        teaching = self.recipe.teaching
        return teaching.temperature if isinstance(teaching, Distillation) else 1.0


class Layers(TableNet):
    """`mlp` and `linear` as a module, since their fused kernels take classes alone."""

    def module(self) -> nn.Module:
        sizes = pairwise([self.width, *self.recipe.hidden, self.outputs])
        layers = [part for size in sizes for part in (nn.Linear(*size), nn.ReLU())]
        return nn.Sequential(*layers[:-1])

    def encode(self, rows: pa.Table, device: Device = "cpu") -> Examples:
        return Dense(self.recipe, self.schema).encode(rows, device)

    def versions(self) -> list[str]:
        """It never runs the compiled loop, so that has no place in its fingerprint."""
        with using(KernelSettings(compiled=False)):
            return [Dense(self.recipe, self.schema).backend("cpu").fingerprint]

    def batch(self, data: Tensors, rows_B: Tensor, draws_BK: Tensor) -> Tensors:
        inputs_BD, targets_BC = super().batch(data, rows_B, draws_BK)
        return inputs_BD / 255 if inputs_BD.dtype == torch.uint8 else inputs_BD, targets_BC

    def train(self, lessons: Sequence[Lesson[Examples]], device: Device) -> list[Learned]:
        learned = super().train(lessons, device)
        return [replace(one, checkpoint=self._as_dense(one.checkpoint)) for one in learned]

    def _as_dense(self, checkpoint: Checkpoint) -> Checkpoint:
        tensors = dict(checkpoint.tensors)
        for layer in range(len(self.recipe.hidden) + 1):
            for part in ("weight", "bias"):
                own = tensors.pop(f"{PREFIX}{2 * layer}.{part}")
                tensors[f"layers.{layer}.{part}"] = own.T.copy()
        return Checkpoint(tensors)


def soft_trainer(recipe: Recipe, schema: Schema) -> Supervised[Any] | None:
    """None where the architecture learns from classes alone."""
    if schema.task != "classify":
        return None
    if recipe.arch in ("linear", "mlp") and recipe.optimizer == "adam":
        net: type = Layers
    elif recipe.arch in ("cnn", "resnet", "vit"):
        net = type(architecture(recipe, schema))
    else:
        return None
    made: Supervised[Any] = type(f"Soft{net.__name__}", (Soft, net), {})(recipe, schema)
    return made
