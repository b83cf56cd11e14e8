"""An architecture under DP-SGD. It predicts and exports as the plain one does."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from apple import repeatable
from apple.data import rows as fields
from apple.data.schema import Schema
from apple.errors import RecipeError
from apple.graph.plan import settings_of
from apple.models.architecture import (
    Architecture,
    Averaged,
    Backend,
    Exportable,
    Learned,
    Lesson,
    Voting,
)
from apple.models.checkpoint import RECORDS, Checkpoint
from apple.models.nets.descent import Arrays
from apple.privacy.bounds import scaling_of_target
from apple.privacy.descent import Run
from apple.privacy.noise import Noise
from apple.privacy.steps import calibrated, count_sigma, steps_of_slice
from apple.privacy.units import Units
from apple.recipe import Device, Recipe

if TYPE_CHECKING:
    from apple.export.graph import Graph

PROCEDURE = 1
"""Goes up with any change that changes trained bits."""

Plain = TypeVar("Plain", bound=Architecture[Any])


@dataclass(frozen=True)
class Examples:
    plain: Any
    """As the plain architecture encodes them."""
    identities: pa.Table
    """Each row's subject and digest."""


@dataclass(frozen=True)
class Turn:
    lesson: Lesson[Examples]
    run: Run
    records: int
    """The noisy count."""


class Private(ABC, Generic[Plain]):
    def __init__(self, plain: Plain, recipe: Recipe, schema: Schema) -> None:
        self.plain, self.recipe, self.schema = plain, recipe, schema

    def encode(self, rows: pa.Table, device: Device = "cpu") -> Examples:
        names = [name for name in (fields.SUBJECT, fields.DIGEST) if name in rows.column_names]
        return Examples(self.plain.encode(rows, device), rows.select(names))

    def backend(self, device: Device) -> Backend:
        name = self._trainer(device)
        return Backend(name, "; ".join([*self._versions(device), f"{name} {PROCEDURE}"]))

    def train(self, lessons: Sequence[Lesson[Examples]], device: Device) -> list[Learned]:
        steps = [steps_of_slice(self.recipe, lesson.stage.position) for lesson in lessons]
        return self._take_all(steps, lessons, device)

    def take(self, steps: range, lesson: Lesson[Examples], device: Device) -> Learned:
        """Those of the recipe's steps. `records` is a noisy count, and the loss is not measured."""
        return self._take_all([steps], [lesson], device)[0]

    def blank(self) -> Arrays:
        assert isinstance(self.plain, Averaged)
        return self.plain.blank()

    def predict(self, checkpoint: Checkpoint, examples: Examples) -> NDArray[np.float64]:
        return self.plain.predict(checkpoint, examples.plain)

    def vote(
        self, voters: Sequence[tuple[Checkpoint, float]], examples: Examples
    ) -> NDArray[np.float64] | None:
        return self.plain.vote(voters, examples.plain) if isinstance(self.plain, Voting) else None

    def onnx(self, graph: "Graph", shards: Sequence[Checkpoint], int8: bool) -> list[str]:
        assert isinstance(self.plain, Exportable)
        return self.plain.onnx(graph, shards, int8)

    def onnx_inputs(self, examples: Examples) -> dict[str, NDArray[Any]]:
        assert isinstance(self.plain, Exportable)
        return self.plain.onnx_inputs(examples.plain)

    @abstractmethod
    def _trainer(self, device: Device) -> str: ...

    @abstractmethod
    def _versions(self, device: Device) -> list[str]: ...

    @abstractmethod
    def _trained(self, turns: Sequence[Turn], device: Device) -> list[Arrays]: ...

    def _take_all(
        self, steps: Sequence[range], lessons: Sequence[Lesson[Examples]], device: Device
    ) -> list[Learned]:
        machine = self.backend(device).fingerprint
        turns = [self._turn(*pair, machine) for pair in zip(steps, lessons, strict=True)]
        with repeatable.deterministic():
            trained = self._trained(turns, device) if turns else []
        if not all(np.isfinite(one).all() for tensors in trained for one in tensors.values()):
            raise RecipeError(
                f"Training diverged at a learning rate of {self.recipe.learning_rate}. "
                "Train again with a lower --learning-rate."
            )
        return [
            Learned(Checkpoint(tensors | {RECORDS: np.array([turn.records], np.int64)}), 0.0)
            for tensors, turn in zip(trained, turns, strict=True)
        ]

    def _turn(self, steps: range, lesson: Lesson[Examples], machine: str) -> Turn:
        recipe, units = self._calibrated, Units.of(lesson.examples.identities[: lesson.stage.seen])
        noise = partial(Noise, lesson.secret, self._name(steps, lesson, units, machine))
        count = float(lesson.parent.records if lesson.parent else 1)
        spread = count_sigma(recipe) / math.sqrt(len(steps) or 1)
        if steps:
            count = len(units) + spread * float(noise("count").gaussian(1)[0])
        # A count that is mostly noise must not make the steps huge.
        run = Run(recipe, steps, units, recipe.sample_rate * max(count, 2 * spread), noise)
        return Turn(lesson, run, max(round(count), 1))

    @cached_property
    def _calibrated(self) -> Recipe:
        """Checking a given noise is left to whoever accepts the recipe, since it loads Opacus."""
        return self.recipe if self.recipe.noise else calibrated(self.recipe, self.schema)

    def _name(self, steps: range, lesson: Lesson[Examples], units: Units, machine: str) -> bytes:
        """The stage's key, made from its rows' content and its parent's bits.

        Two runs that differ in anything must not share noise, or their difference has none. The
        planner's key would not do: it omits the fingerprint, and tells duplicates apart.
        """
        recipe, shard = self._calibrated, lesson.stage.shard
        start = lesson.parent.digest() if lesson.parent else None
        place = shard.label, shard.stream(recipe), steps.start, steps.stop
        parts = settings_of(recipe.portable(), self.schema), place, start, units.content, machine
        return hashlib.sha256(repr(parts).encode()).digest()

    def _targets(self, lesson: Lesson[Examples]) -> tuple[torch.Tensor, Arrays]:
        """With the scaling that predictions undo."""
        targets_N = lesson.targets_N[: lesson.stage.seen]
        if self.schema.task != "regress":
            return torch.from_numpy(targets_N), {}
        target = scaling_of_target(self.recipe, self.schema)
        return torch.from_numpy(target.apply(targets_N[:, None]).ravel()), target.tensors("target")
