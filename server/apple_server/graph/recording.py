"""Entering trained stages in the graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlmodel import Session, insert

from apple.federation.cohorts import is_cohort
from apple.graph.plan import Shard
from apple.recipe import Device, Recipe
from apple_server.graph.layout import Layout
from apple_server.graph.slices import slice_row
from apple_server.graph.stages import Found, Progress, Stored
from apple_server.jobs.lease import Lease
from apple_server.storage import tables
from apple_server.storage.database import columns_of
from apple_server.storage.tables import Job, StageParent
from apple_server.tasks.training import Trained

_ADD = insert(tables.Stage).returning(*columns_of(tables.Stage, Found._fields))
_LINK = insert(StageParent)


@dataclass(frozen=True)
class Recording:
    lease: Lease
    recipe: Recipe
    device: Device
    layout: Layout
    progress: Sequence[Progress]

    def keep(
        self, session: Session, job: Job, step: Sequence[Trained], slices: dict[bytes, tables.Slice]
    ) -> list[Found]:
        """Each goes on the end of its chain. A slice that is not in `slices` gets a row."""
        blobs = [blob for trained in step for blob in (trained.blob, trained.sums) if blob]
        self.lease.store.keep(session, blobs)
        job.stages_done += len(step)
        connection, made, links = session.connection(), [], []
        for one in step:
            shard, piece = self._shards[one.stage.shard], one.stage.slice
            read = slices.get(piece.key) if piece else None
            if piece and not read:
                read = slice_row(session, job.dataset_id, self.layout, piece)
            row = Found._make(connection.execute(_ADD, self._row(shard.head, read, one)).one())
            links += [{"stage_id": row.id, "parent_id": shard.head.id}] if shard.head else []
            made.append(row)
            shard.stored.append(row)
        if links:
            connection.execute(_LINK, links)
        return made

    @cached_property
    def _shards(self) -> dict[Shard, Progress]:
        return {shard.chain[0].shard: shard for shard in self.progress}

    def _row(
        self, parent: Stored | None, piece: tables.Slice | None, trained: Trained
    ) -> dict[str, Any]:
        stage = trained.stage
        return {
            "dataset_id": self.lease.job.dataset_id,
            "job_id": self.lease.job.id,
            "kind": "round" if is_cohort(stage.shard.index) else "checkpoint",
            "key": stage.key,
            "slice_id": piece.id if piece else None,
            "label": stage.shard.label,
            "shard": stage.shard.index,
            "position": stage.position,
            "seen": trained.counted if self.recipe.epsilon else stage.seen,
            "blob_id": trained.blob.id if trained.blob else None,
            "sums_id": trained.sums.id if trained.sums else None,
            "family": stage.family if trained.sums else None,
            "digest": trained.digest,
            "started_from": parent.digest if parent else None,
            "loss": None if self.recipe.epsilon else trained.loss,
            "device": self.device,
            "backend": trained.backend.name,
            "fingerprint": trained.backend.fingerprint,
            "seconds": trained.seconds,
            "summary": trained.costs,
        }
