"""Stages that are made from a version's shards, such as its scores or an export."""

import hashlib
from collections.abc import Sequence
from typing import Any

from sqlmodel import Session

from apple_server.graph.stages import Stored
from apple_server.storage.tables import Job, Stage, StageParent, Version


def derived_key(kind: str, parents: Sequence[Stored], *settings: object) -> bytes:
    return hashlib.sha256(repr((kind, [p.key for p in parents], settings)).encode()).digest()


def record_derived(
    session: Session,
    job: Job,
    version: Version,
    kind: str,
    key: bytes,
    parents: Sequence[Stored],
    **columns: Any,
) -> Stage:
    """Its edges are all that a forget needs to find it and destroy it."""
    unsharded = {"label": "", "shard": 0, "position": 0, "seen": sum(p.seen for p in parents)}
    plain = {"device": "cpu", "backend": kind, "fingerprint": "", "seconds": 0}
    own = {"dataset_id": job.dataset_id, "job_id": job.id, "version_id": version.id}
    values: dict[str, Any] = {**unsharded, **plain, **own, **columns}
    stage = Stage(kind=kind, key=key, **values)
    session.add(stage)
    session.flush()
    session.add_all(StageParent(stage_id=stage.id, parent_id=parent.id) for parent in parents)
    return stage
