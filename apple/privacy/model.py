"""The private form of each kind of architecture."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from apple import repeatable
from apple.backbones import features as backbone
from apple.data.schema import Schema
from apple.errors import RecipeError
from apple.models.architecture import Architecture, Lesson
from apple.models.dense.model import Dense, _scaled
from apple.models.nets.descent import Arrays
from apple.models.nets.supervised import Supervised
from apple.privacy import dense, fused
from apple.privacy.base import PROCEDURE, Examples, Private, Turn
from apple.privacy.bounds import scaling_of_numbers
from apple.privacy.descent import Run
from apple.recipe import Device, Recipe
from apple.streams import Stream
from apple_kernels.mlp import private as kernel

__all__ = ["PROCEDURE", "Examples", "Private", "PrivateDense", "PrivateNet", "private"]

TRIAL_ROWS = 4


class PrivateDense(Private[Dense]):
    def _trainer(self, device: Device) -> str:
        return "dp-fused" if self._is_fused(device) else "dp-dense"

    def _versions(self, device: Device) -> list[str]:
        own = repeatable.fingerprint(device)
        if self._is_fused(device):
            own.append(kernel.fingerprint(self.plain.mlp, self.plain.optimizer))
        if self.recipe.backbone:
            own.append(f"on {backbone.fingerprint(self.recipe, self.schema, device)}")
        return own

    def _trained(self, turns: Sequence[Turn], device: Device) -> list[Arrays]:
        plain, numbers = self.plain, scaling_of_numbers(self.recipe, self.schema)
        tasks, fitted = [], []
        for turn in turns:
            parent, stage = turn.lesson.parent, turn.lesson.stage
            inputs_ND = _scaled(turn.lesson.examples.plain, numbers, stage.seen)
            targets_N, tensors = self._targets(turn.lesson)
            start_P = plain._weights(parent) if parent else plain._start(stage.shard)
            tasks.append((turn.run, start_P, inputs_ND, targets_N))
            fitted.append(tensors | numbers.tensors("numbers"))
        if self._is_fused(device):
            weights = fused.train(plain.mlp, plain.optimizer, tasks)
        else:
            weights = [dense.train(plain.mlp, *task, device) for task in tasks]
        return [more | plain._layers(one) for more, one in zip(fitted, weights, strict=True)]

    def _is_fused(self, device: Device) -> bool:
        return device == "cuda" and kernel.can_train(self.plain.mlp)


class PrivateNet(Private[Supervised[Any]]):
    def __init__(self, plain: Supervised[Any], recipe: Recipe, schema: Schema) -> None:
        super().__init__(plain, recipe, schema)
        plain.recipe = recipe.model_copy(update={"batch_size": TRIAL_ROWS})  # of its `specimen`
        self._admitted: set[Device] = set()

    def _trainer(self, device: Device) -> str:
        return "opacus"

    def _versions(self, device: Device) -> list[str]:
        from apple.privacy import modules  # here, so that predicting loads no Opacus

        if device not in self._admitted:
            modules.admit(self.plain, device)
            self._admitted.add(device)
        return [self.plain.backend(device).fingerprint, f"opacus {version('opacus')}"]

    def _trained(self, turns: Sequence[Turn], device: Device) -> list[Arrays]:
        return [self._trained_alone(turn.run, turn.lesson, device) for turn in turns]

    def _trained_alone(self, run: Run, lesson: Lesson[Examples], device: Device) -> Arrays:
        from apple.privacy import modules

        plain, stage, (targets_N, fitted) = self.plain, lesson.stage, self._targets(lesson)
        if self.schema.kind == "table":
            fitted |= scaling_of_numbers(self.recipe, self.schema).tensors("numbers")
        data = (*plain.inputs(lesson.examples.plain, stage.seen, fitted), targets_N)
        first = Stream("weights", self.recipe.seed, stage.shard.stream(self.recipe))
        start = lesson.parent.tensors if lesson.parent else plain.start(first)
        return start | fitted | modules.train(plain, run, start, data, device)


def private(plain: Architecture[Any], recipe: Recipe, schema: Schema) -> Private[Any]:
    if isinstance(plain, Dense):
        return PrivateDense(plain, recipe, schema)
    if isinstance(plain, Supervised):
        return PrivateNet(plain, recipe, schema)
    raise RecipeError(f"{recipe.arch} cannot be trained with an epsilon. Choose another --arch.")
