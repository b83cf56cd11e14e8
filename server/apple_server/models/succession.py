"""Successors: a revoked version's own recipe and records, less the forgotten ones."""

import time

from sqlmodel import Session

from apple_server.datasets.scores import has_evaluation_set
from apple_server.errors import ConflictError
from apple_server.graph.builder import Build, prepare_all
from apple_server.graph.layout import inherit
from apple_server.jobs.lease import Lease
from apple_server.models.aliases import point
from apple_server.models.comparison import compare
from apple_server.models.publishing import publish
from apple_server.models.scoring import Measured, keep, measure
from apple_server.models.training import built, train_and_measure
from apple_server.models.versions import aliases_of, last_heir, recipe_and_schema
from apple_server.privacy.builds import require_affordable
from apple_server.storage.tables import Dataset, Job, Model, Version


def successor_build(lease: Lease, session: Session, revoked: Version) -> Build:
    recipe, schema = recipe_and_schema(session, revoked)
    device = lease.crew.nearest(revoked.device)
    return Build(lease, recipe, schema, inherit(session, revoked.id), device, kin=revoked.id)


def publish_successor(
    session: Session, job: Job, revoked_id: int, build: Build, measured: Measured | None
) -> Version:
    """Also moves the aliases, so that none is ever seen between the two."""
    revoked = session.get_one(Version, revoked_id)
    # A session reads a row again unless something holds it, and each step below wants these.
    model, _ = session.get_one(Model, revoked.model_id), session.get_one(Dataset, job.dataset_id)
    aliases = aliases_of(session, revoked)
    successor = publish(session, job, model.id, build, predecessor=revoked.number)
    revoked.successor = successor.number
    for alias in aliases:
        point(session, job.requested_by, alias.name, successor)
    scores = keep(session, job, successor, measured)
    if job.kind == "erase":  # no baseline is kept for a successor that is built on request
        compare(session, revoked, successor, scores)
    return successor


class Succession:
    """An erasure's training and publishing of one successor, where it can in one transaction."""

    def __init__(self, revoked_id: int, build: Build) -> None:
        self._revoked_id, self._build = revoked_id, build
        self._is_published = False

    def carry_out(self) -> None:
        build, lease = self._build, self._build.lease
        require_affordable(build)
        build.train(self._publish_at_once)
        if not self._is_published:
            measured = measure(lease, build.recipe, build.schema, build.stages)
            with lease.commit() as (session, job):
                publish_successor(session, job, self._revoked_id, build, measured)
            lease.store.news.ring()

    def _publish_at_once(self, session: Session, job: Job) -> None:
        """Not if it must be scored or paid for first: its stages are kept even if that fails."""
        build = self._build
        if build.recipe.epsilon or has_evaluation_set(session, job.dataset_id):
            return
        if not build.lease.is_overtaken(session):
            publish_successor(session, job, self._revoked_id, build, None)
            self._is_published = True


def succession_job(model: Model, version: Version) -> Job:
    if version.revoked_at is None:
        raise ConflictError(f"{model.name}:{version.number} is ready, and needs no successor.")
    parameters = {"version_id": version.id}
    return Job(
        kind="succeed", dataset_id=model.dataset_id, model_id=model.id, parameters=parameters
    )


def succeed(lease: Lease) -> None:
    """The job for a version that had no alias, and so got no successor from the forget."""
    started, measured = time.monotonic(), None
    with lease.store.db.read() as session:
        version = last_heir(session, session.get_one(Version, lease.job.parameters["version_id"]))
        build = successor_build(lease, session, version) if version.revoked_at else None
    if build:
        prepare_all(lease, [build])
        measured = train_and_measure(build)
    with lease.finish() as (session, job):
        if build:
            version = publish_successor(session, job, version.id, build, measured)
        job.result = built(session, job, version, started, new=bool(build), notes=[])
