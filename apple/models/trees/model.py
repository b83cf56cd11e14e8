"""Training and asking boosted trees."""

import math
import platform
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple.data.schema import Schema
from apple.graph.plan import Stage
from apple.models.architecture import Backend, Learned, Lesson
from apple.models.checkpoint import RECORDS, Checkpoint
from apple.models.scaling import Scaling
from apple.models.trees.boosting import Problem, boost, lightgbm
from apple.models.trees.cells import categorical, cells
from apple.models.trees.forest import Forest
from apple.recipe import Device, Recipe
from apple.streams import Stream

if TYPE_CHECKING:
    from apple.export.graph import Graph

PROCEDURE = 1
"""Goes up with any change to the start, the stopping or the settings that changes trained bits."""

Cells = NDArray[np.float64]


class Trees:
    def __init__(self, recipe: Recipe, schema: Schema) -> None:
        self.recipe, self.schema = recipe, schema
        self.categorical, classes = categorical(schema), len(schema.classes)
        self.objective = (
            "l2" if schema.task == "regress" else "binary" if classes == 2 else "multiclass"
        )
        self.outputs = classes if self.objective == "multiclass" else 1

    def encode(self, rows: pa.Table, device: Device = "cpu") -> Cells:
        return cells(rows, self.schema)

    def backend(self, device: Device) -> Backend:
        # The gradients go through the C library's exp.
        machine = f"{platform.machine()}; {' '.join(platform.libc_ver()).strip() or 'libc'}"
        libraries = f"lightgbm {lightgbm().__version__}; numpy {np.__version__}"
        return Backend("lightgbm", f"cpu; {machine}; {libraries}; procedure {PROCEDURE}")

    def train(self, lessons: Sequence[Lesson[Cells]], device: Device) -> list[Learned]:
        return [self._learn(lesson) for lesson in lessons]

    def predict(self, checkpoint: Checkpoint, examples: Cells) -> NDArray[np.float64]:
        return self._answers(self._forest(checkpoint).scores(examples))

    def onnx(self, graph: "Graph", shards: Sequence[Checkpoint], int8: bool) -> list[str]:
        from apple.models.trees.export import answers  # here, so that training loads no onnx

        forests = [self._forest(shard) for shard in shards]
        return answers(graph, forests, len(self.categorical), self.objective)

    def onnx_inputs(self, examples: Cells) -> dict[str, NDArray[Any]]:
        return {"cells": examples}

    def _learn(self, lesson: Lesson[Cells]) -> Learned:
        stage, recipe = lesson.stage, self.recipe
        cells_ND, targets_N = lesson.examples[: stage.seen], lesson.targets_N[: stage.seen]
        forest = self._forest(lesson.parent) if lesson.parent else self._start(targets_N)
        scores_NC = forest.scores(cells_ND)

        if np.ptp(targets_N) and stage.slice:
            wanted_N, from_NC, unit = targets_N, scores_NC, 1.0
            if self.objective == "l2":  # LightGBM keeps targets as float32
                errors_N = targets_N - scores_NC[:, 0]
                unit = float(np.abs(errors_N).max()) or 1.0
                wanted_N, from_NC = errors_N / unit, np.zeros_like(scores_NC)
            problem = Problem(cells_ND, self.categorical, wanted_N, from_NC, self.objective)
            stream = Stream("trees", recipe.seed, stage.shard.stream(recipe), stage.position)
            grown = boost(problem, recipe, self._rounds(stage), unit, stream)
            forest, scores_NC = forest.followed_by(grown), scores_NC + grown.scores(cells_ND)

        tensors = {RECORDS: np.array([stage.seen], np.int64), **forest.tensors()}
        return Learned(Checkpoint(tensors), self._loss(scores_NC, targets_N))

    def _rounds(self, stage: Stage) -> int:
        """The rounds are shared out, by a number of slices that no later record changes."""
        slices = stage.position + 1 if self.recipe.slice_by else self.recipe.slices
        return math.ceil(self.recipe.rounds / slices)

    def _start(self, targets_N: NDArray[Any]) -> Forest:
        """The mean, or the odds of the classes with half a record more of each."""
        if self.objective == "l2":
            return Forest.of(Scaling.fit(targets_N[:, None]).center_K, [], [])
        counts = np.bincount(targets_N, minlength=len(self.schema.classes)).tolist()
        logs = [math.log(count + 0.5) for count in counts]
        return Forest.of(
            np.array([logs[1] - logs[0]] if self.objective == "binary" else logs), [], []
        )

    def _answers(self, scores_NC: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.objective == "l2":
            return scores_NC
        if self.objective == "binary":
            scores_NC = np.hstack([np.zeros_like(scores_NC), scores_NC])
        odds_NC = np.exp(scores_NC - scores_NC.max(1, keepdims=True))
        return np.asarray(odds_NC / odds_NC.sum(1, keepdims=True))

    def _loss(self, scores_NC: NDArray[np.float64], targets_N: NDArray[Any]) -> float:
        """The log loss, or the squared error in units of the target's variance."""
        if self.objective == "l2":
            target = Scaling.fit(targets_N[:, None])
            return float(
                np.square(target.apply(scores_NC) - target.apply(targets_N[:, None])).mean()
            )
        given_N = self._answers(scores_NC)[np.arange(len(targets_N)), targets_N]
        return float(-np.log(np.maximum(given_N, np.finfo(np.float64).eps)).mean())

    def _forest(self, checkpoint: Checkpoint) -> Forest:
        return Forest.stored(checkpoint, len(self.categorical), self.outputs)
