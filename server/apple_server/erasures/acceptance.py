"""Accepting a request: one transaction, after which no response uses the data."""

from sqlmodel import Session, col, delete, func, select

from apple.api.erasures import Reason, Selection
from apple_server.datasets.records import blocks_holding
from apple_server.datasets.service import find_dataset
from apple_server.erasures import tombstones
from apple_server.erasures.selection import Match, Matches, resolve
from apple_server.graph.taint import downstream, taint
from apple_server.models.versions import aliases_of, open_erasure
from apple_server.storage.database import among
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.storage.tables import (
    Erasure,
    ErasureJob,
    Job,
    Record,
    Revocation,
    Source,
    now,
)


def accept(
    session: Session, pseudonyms: Pseudonyms, selection: Selection, reason: Reason
) -> Erasure:
    erasure = erase(session, resolve(session, pseudonyms, selection), reason)
    if reason == "forget":
        scope = None if selection.dataset is None else find_dataset(session, selection.dataset).id
        tombstones.erect(session, pseudonyms, erasure, scope, selection)
    return erasure


def erase(session: Session, matches: Matches, reason: Reason) -> Erasure:
    unmatched = [miss.model_dump(exclude={"id"}) for miss in matches.unmatched]
    erasure = Erasure(reason=reason, unmatched=unmatched)
    session.add(erasure)
    session.flush()
    for match in matches.found:
        _remove_records(session, match)
        _revoke(session, erasure, match)
        erasure.records += len(match.records)
        match.dataset.erasures += 1  # ends the lease of whichever job is at work on it
        session.add(ErasureJob(erasure_id=erasure.id, job_id=_job_for(session, match).id))
    return erasure


def _remove_records(session: Session, match: Match) -> None:
    theirs = (
        col(Record.dataset_id) == match.dataset.id,
        among(col(Record.number), match.records.tolist()),
    )
    by_source = select(Source, func.count()).join(Record).where(*theirs).group_by(col(Source.id))
    losses = session.exec(by_source).all()
    session.exec(delete(Record).where(*theirs).execution_options(synchronize_session=False))
    for source, lost in losses:
        source.records -= lost
        if not source.records:
            session.delete(source)
            match.dataset.vacuum_due = True  # a name is the one thing stored as it came
    for block in blocks_holding(session, match.dataset.id, match.records):
        block.tainted = True


def _revoke(session: Session, erasure: Erasure, match: Match) -> None:
    found = downstream(session, match.dataset.id, match.records)
    taint(session, found)
    erasure.stages_destroyed += len(found.stages)
    for version in found.versions:
        version.revoked_at, version.digest = version.revoked_at or now(), None
        aliases = [alias.name for alias in aliases_of(session, version)]
        session.add(Revocation(erasure_id=erasure.id, version_id=version.id, aliases=aliases))


def _job_for(session: Session, match: Match) -> Job:
    """Requests that wait together are served by one retraining."""
    job = open_erasure(session, match.dataset.id) or Job(kind="erase", dataset_id=match.dataset.id)
    if job.status == "failed":
        job.status, job.finished_at = "queued", None
    session.add(job)
    session.flush()
    return job
