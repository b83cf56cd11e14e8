"""Successors: a revoked version's own recipe and records, less the forgotten ones."""

import time

from sqlmodel import Session

from apple.api.predictions import Scores
from apple_server.audit.log import record
from apple_server.datasets.scores import headline
from apple_server.errors import ConflictError
from apple_server.graph.builder import Build, prepare_all
from apple_server.graph.layout import inherit
from apple_server.jobs.lease import Lease
from apple_server.models.aliases import point
from apple_server.models.publishing import publish
from apple_server.models.scoring import Measured, keep
from apple_server.models.training import built, train_and_measure
from apple_server.models.versions import aliases_of, last_heir, recipe_and_schema
from apple_server.storage.tables import SYSTEM, Dataset, Job, Model, Version


def successor_build(lease: Lease, session: Session, revoked: Version) -> Build:
    recipe, schema = recipe_and_schema(session, revoked)
    device = lease.crew.nearest(revoked.device)
    return Build(lease, recipe, schema, inherit(session, revoked.id), device, kin=revoked.id)


def publish_successor(
    session: Session, job: Job, revoked_id: int, build: Build, measured: Measured | None
) -> Version:
    """Also moves the aliases, so that none is ever seen between the two."""
    revoked = session.get_one(Version, revoked_id)
    successor = publish(session, job, revoked.model_id, build, predecessor=revoked.number)
    revoked.successor = successor.number
    for alias in aliases_of(session, revoked):
        point(session, job.requested_by, alias.name, successor)
    if scores := keep(session, job, successor, measured):
        _alert_if_worse(session, revoked, successor, scores)
    return successor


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


def _alert_if_worse(session: Session, revoked: Version, successor: Version, scores: Scores) -> None:
    """The text leaves the old figure out, since that came from the forgotten data."""
    model, figure = session.get_one(Model, revoked.model_id), headline(scores)
    if (
        revoked.baseline is None
        or figure is None
        or revoked.baseline - figure <= model.alert_margin
    ):
        return
    successor.alert = (
        f"The {'R²' if scores.accuracy is None else 'accuracy'} of {model.name}:{successor.number} "
        f"is more than {model.alert_margin:g} below that of {model.name}:{revoked.number}."
    )
    names = {"model": model.name, "version": successor.number, "predecessor": revoked.number}
    dataset = session.get_one(Dataset, model.dataset_id).name
    record(session, SYSTEM, "version.alert", **names, dataset=dataset, margin=model.alert_margin)
