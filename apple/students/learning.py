"""The second stage of a student: learning from the pool and its labels, and from nothing else."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple import repeatable
from apple.data.schema import Schema
from apple.graph.plan import Shard, Slice, Stage
from apple.models.architecture import Architecture, Backend, Learned, Lesson, architecture
from apple.models.checkpoint import RECORDS, Checkpoint
from apple.models.ensemble import Ensemble
from apple.recipe import Device, Recipe
from apple.students.labelling import ANSWERS, CLASSES, ROWS
from apple.students.neighbours import Neighbourhood
from apple.students.pool import with_targets
from apple.students.soft import Soft, soft_trainer
from apple.students.teaching import Distillation, Pate

PROCEDURE = 2
"""Goes up with any change that changes a student's bits."""
GUESS_TEMPERATURE = 0.5
"""Below 1, which leans each guess towards its leading class."""


@dataclass
class Student:
    recipe: Recipe
    schema: Schema
    device: Device

    def backend(self) -> Backend:
        own = self._trainer.backend(self.device)
        host = "; ".join(repeatable.fingerprint("cpu")) if self.device != "cpu" else "cpu"
        return Backend(own.name, f"{own.fingerprint}; student {PROCEDURE} on {host}")

    def learn(self, rows: pa.Table, labels: Checkpoint) -> Learned:
        teaching = self.recipe.teaching
        if isinstance(teaching, Pate):
            learned = self._from_few(rows, labels.tensors[ROWS], labels.tensors[CLASSES])
        elif isinstance(teaching, Distillation) and self.schema.task == "classify":
            learned = self._fit(rows, _heated(labels.tensors[ANSWERS], teaching.temperature))
        else:
            learned = self._fit(rows, labels.tensors[ANSWERS])
        tensors = learned.checkpoint.tensors | {RECORDS: np.array([len(rows)], np.int64)}
        return Learned(Checkpoint(tensors), learned.loss)

    @cached_property
    def _trainer(self) -> Architecture[Any]:
        return soft_trainer(self.recipe, self.schema) or architecture(self.recipe, self.schema)

    def _from_few(
        self, rows: pa.Table, known_A: NDArray[np.int64], classes_A: NDArray[np.int64]
    ) -> Learned:
        """Guesses the other labels, and trains on the guesses too."""
        classes = len(self.schema.classes)
        if not len(known_A):  # it must not fail, since a forget may bring this about
            return self._fit(rows, np.full((len(rows), classes), 1 / classes))
        given_AC = np.eye(classes)[classes_A]
        targets_NC = _heated(self._guesses(rows, known_A, given_AC), GUESS_TEMPERATURE)
        targets_NC[known_A] = given_AC
        return self._fit(rows[: len(targets_NC)], targets_NC)

    def _guesses(
        self, rows: pa.Table, known_A: NDArray[np.int64], given_AC: NDArray[np.float64]
    ) -> NDArray[Any]:
        """Images and a backbone's features cluster by class. A table's rows seldom do."""
        if not (self.schema.kind == "image" or self.recipe.backbone):
            return self._predict(self._fit(rows.take(known_A), given_AC), rows)
        shape = Neighbourhood.of(rows, self.recipe, self.schema)
        seeds_NC = np.zeros((len(shape.points_ND), given_AC.shape[1]), np.float32)
        seeds_NC[known_A] = given_AC
        return shape.spread(seeds_NC)

    def _fit(self, rows: pa.Table, targets_NC: NDArray[Any]) -> Learned:
        if isinstance(self._trainer, Soft):
            targets = targets_NC.astype(np.float32)
        else:
            targets = targets_NC.argmax(1) if self.schema.task == "classify" else targets_NC[:, 0]
            rows = with_targets(rows, targets, self.schema)  # `ridge` reads them there
        pool = Slice(Shard("", 0), position=0, key=b"", records=len(rows))
        stage = Stage(b"", pool.shard, position=0, slice=pool, seen=len(rows))
        lesson = Lesson(stage, None, self._trainer.encode(rows, self.device), targets)
        return self._trainer.train([lesson], self.device)[0]

    def _predict(self, learned: Learned, rows: pa.Table) -> NDArray[np.float64]:
        with repeatable.deterministic():
            return Ensemble(self.recipe, self.schema, [learned.checkpoint]).predict(rows)


def _heated(masses_NC: NDArray[Any], temperature: float) -> NDArray[np.float64]:
    """The softmax of their logarithms over the temperature."""
    logits_NC = np.log(np.maximum(masses_NC.astype(np.float64), 1e-30)) / temperature
    powers_NC = np.exp(logits_NC - logits_NC.max(1, keepdims=True))
    return np.asarray(powers_NC / powers_NC.sum(1, keepdims=True))
