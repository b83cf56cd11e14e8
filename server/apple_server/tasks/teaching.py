"""A student's two stages. With no writer they are a replay, which keeps only the digests."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from apple.data.schema import Schema
from apple.models.architecture import Backend
from apple.models.checkpoint import Checkpoint
from apple.models.ensemble import Ensemble
from apple.recipe import Device, Recipe
from apple.students.pool import inputs_only
from apple.students.teaching import Pate
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.tasks.arrow import read_table
from apple_server.tasks.training import read_checkpoint


@dataclass(frozen=True)
class Made:
    blob: Sealed | None
    digest: str
    backend: Backend
    seconds: float
    loss: float | None = None
    figures: dict[str, float] | None = None


@dataclass(frozen=True)
class Classroom:
    blobs: Blobs
    writer: str | None
    recipe: Recipe
    schema: Schema
    pool: Sealed

    def label(
        self,
        teachers: Recipe,
        voters: Sequence[Sequence[Sealed]],
        secret: bytes,
        device: Device = "cpu",
    ) -> Iterator[Made]:
        from apple.students import labelling  # with torch, which only a worker loads

        started, rows = time.perf_counter(), self._rows()
        opened = ([read_checkpoint(self.blobs, shard) for shard in voter] for voter in voters)
        if isinstance(self.recipe.teaching, Pate):
            said = labelling.by_pate(teachers, opened, self.recipe, self.schema, rows, secret)
        else:
            shards = [shard for voter in opened for shard in voter]
            said = labelling.by_distillation(Ensemble(teachers, self.schema, shards, device), rows)
        backend, seconds = labelling.labelling_backend(device), time.perf_counter() - started
        yield Made(*self._kept(said.labels), backend, seconds, figures=said.figures or None)

    def learn(self, labels: Sealed, device: Device) -> Iterator[Made]:
        from apple.students.learning import Student

        started, student = time.perf_counter(), Student(self.recipe, self.schema, device)
        learned = student.learn(self._rows(), read_checkpoint(self.blobs, labels))
        seconds = time.perf_counter() - started
        yield Made(*self._kept(learned.checkpoint), student.backend(), seconds, learned.loss)

    def _rows(self) -> pa.Table:
        return inputs_only(read_table(self.blobs, self.pool), self.schema)

    def _kept(self, tensors: Checkpoint) -> tuple[Sealed | None, str]:
        blob = self.blobs.seal(tensors.to_bytes(), self.writer) if self.writer else None
        return blob, tensors.digest()
