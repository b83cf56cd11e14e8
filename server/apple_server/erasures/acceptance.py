"""Accepting requests: one transaction, after which no response uses the data."""

import calendar
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, func, insert, select

from apple.api.erasures import Reason, Terms
from apple_server.audit.log import record
from apple_server.datasets.records import blocks_holding, contents_of
from apple_server.datasets.tables import LostSource
from apple_server.erasures.asks import remove_site
from apple_server.erasures.selection import Match, Matches
from apple_server.fleet.tables import Site
from apple_server.graph.taint import taint
from apple_server.graph.withholding import review
from apple_server.models.revocation import reached_by, revoke
from apple_server.models.versions import open_erasure
from apple_server.storage.database import among_given, batches
from apple_server.storage.members import Members, pack, union, unpack
from apple_server.storage.tables import (
    Dataset,
    Erasure,
    ErasureJob,
    Job,
    Record,
    Revocation,
    Selector,
    Source,
    now,
)
from apple_server.students.pools import readers_of, shares_students

LEAVES_TOMBSTONES = ("forget", "expire")
VACUUM_WITHIN = timedelta(minutes=10)

_DEPARTING = (
    col(Record.dataset_id) == bindparam("dataset"),
    among_given(col(Record.number), "numbers"),
)
_LOSSES = select(Source, func.count()).join(Record).where(*_DEPARTING).group_by(col(Source.id))
_REMOVE = delete(Record).where(*_DEPARTING)
_NAME = insert(Selector)


def accept(
    session: Session,
    actor: str,
    reason: Reason,
    scope: Dataset | None,
    requests: Sequence[tuple[Terms, Matches]],
) -> list[Erasure]:
    """`scope` is the dataset that they were made for, or None for all."""
    erasures, removed = [], []
    shares: dict[int, list[tuple[Erasure, Match]]] = defaultdict(list)
    for terms, matches in requests:
        erasures.append(erasure := _file(session, actor, reason, scope, terms, matches))
        for match in matches.found:
            shares[match.dataset.id].append((erasure, match))
        if reason != "relabel":
            _remove_lost_sources(session, scope, matches)
            removed += _sites_named(session, scope, matches)
    for site in {site.id: site for site in removed}.values():
        dataset = session.get_one(Dataset, site.dataset_id)
        for unanswered, records in remove_site(session, site):
            shares[dataset.id].append((unanswered, Match(dataset, records)))
    for own in shares.values():
        take_out(session, actor, reason, own[0][1].dataset, own)
    if removed:
        review(session)
    return erasures


def _file(
    session: Session,
    actor: str,
    reason: Reason,
    scope: Dataset | None,
    terms: Terms,
    matches: Matches,
) -> Erasure:
    accepted = now()
    received = terms.received_at or accepted
    erasure = Erasure(
        reason=reason,
        requested_by=actor,
        reference=terms.reference,
        received_at=received,
        deadline=terms.deadline or _a_month_after(received),
        accepted_at=accepted,
        records=sum(len(match.records) for match in matches.found),
        unmatched=[miss.model_dump(exclude={"id"}) for miss in matches.unmatched],
        unsearched=matches.unsearched,
    )
    session.add(erasure)
    session.flush()
    shared = {
        "erasure_id": erasure.id,
        "dataset_id": scope and scope.id,
        "tombstone": reason in LEAVES_TOMBSTONES,
    }
    selectors = [shared | mark._asdict() | {"matched": hit} for mark, hit in matches.marks.items()]
    session.connection().execute(_NAME, selectors)
    details = {"reason": reason, "dataset": scope and scope.name, "records": erasure.records}
    record(session, actor, "erasure.accepted", erasure=erasure.id, **details)
    return erasure


def take_out(
    session: Session,
    actor: str,
    reason: Reason,
    dataset: Dataset,
    shares: Sequence[tuple[Erasure, Match]],
) -> None:
    records = union(match.records for _, match in shares)
    contents = contents_of(session, dataset.id, records)
    # The reads come first: between two changes, each would make the session flush.
    found = reached_by(session, dataset.id, records)
    has_students = shares_students(session, dataset.id)
    job = _job_for(session, dataset)
    aliases = {version.id: revoke(session, actor, version) for version in found.versions}
    taint(session, found, contents)
    if reason != "relabel":  # those stay in the dataset, and only leave the shards of the old label
        _remove_records(session, dataset, records)
    dataset.erasures += 1  # ends the lease of whichever job is at work on it

    once = not (dataset.federated or has_students)
    for erasure, match in shares:
        own = found.of(match.records)
        erasure.stages_destroyed += own.standing
        share = ErasureJob(erasure_id=erasure.id, job_id=job.id, members=pack(match.records))
        revocations = [
            Revocation(erasure_id=erasure.id, version_id=version.id, aliases=aliases[version.id])
            for version in own.versions
        ]
        if once:
            session.add_all([share, *revocations])
            continue
        # A site's answer, or a pool, may have given the request a share of this job already.
        if former := session.get(ErasureJob, (erasure.id, job.id)):
            share.members = pack(union([before := unpack(former.members), match.records]))
            erasure.stages_destroyed -= own.of(before).standing
        for row in (share, *revocations):
            session.merge(row)
    for reader in readers_of(session, dataset.id) if has_students else ():
        _involve(session, reader, [erasure for erasure, _ in shares])


def _involve(session: Session, dataset: Dataset, erasures: Sequence[Erasure]) -> None:
    """Its students learned from the records of a pool, and a job of its may be reading them now."""
    dataset.erasures += 1
    job = _job_for(session, dataset)
    for erasure in erasures:
        if not session.get(ErasureJob, (erasure.id, job.id)):
            session.add(ErasureJob(erasure_id=erasure.id, job_id=job.id, members=pack(union([]))))


def _remove_records(session: Session, dataset: Dataset, records: Members) -> None:
    blocks = blocks_holding(session, dataset.id, records)
    theirs = {"dataset": dataset.id, "numbers": records.tolist()}
    losses = session.exec(_LOSSES, params=theirs).all()
    session.connection().execute(_REMOVE, theirs)
    for source, lost in losses:
        source.records -= lost
        if not source.records:
            session.delete(source)
    # A source's name is the one thing stored as it came, so that cannot wait.
    due = now() + (VACUUM_WITHIN if all(source.records for source, _ in losses) else timedelta())
    dataset.vacuum_by = min(dataset.vacuum_by or due, due)
    for block in blocks:
        block.tainted = True


def _remove_lost_sources(session: Session, scope: Dataset | None, matches: Matches) -> None:
    """Their terms go, as those of any erased source do."""
    within = [col(LostSource.dataset_id) == scope.id] if scope else []
    for some in batches([mark.pseudonym for mark in matches.marks if mark.kind == "source"]):
        session.exec(delete(LostSource).where(col(LostSource.pseudonym).in_(some), *within))


def _sites_named(session: Session, scope: Dataset | None, matches: Matches) -> list[Site]:
    named = {mark.pseudonym for mark in matches.marks if mark.kind == "source"}
    within = [col(Site.dataset_id) == scope.id] if scope else []
    sites = session.exec(select(Site).where(*within)) if named else ()
    return [site for site in sites if site.pseudonym in named]


def _job_for(session: Session, dataset: Dataset) -> Job:
    """Requests that wait together are served by one retraining."""
    job = open_erasure(session, dataset.id) or Job(kind="erase", dataset_id=dataset.id)
    if job.status == "failed":
        job.status, job.finished_at = "queued", None
    job.waits_for = None  # there is more to destroy, and that waits for no site
    session.add(job)
    session.flush()
    return job


def _a_month_after(moment: datetime) -> datetime:
    """The same day of the next month, or its last day where it has no such day."""
    year, month = divmod(moment.year * 12 + moment.month, 12)
    last_day = calendar.monthrange(year, month + 1)[1]
    return moment.replace(year=year, month=month + 1, day=min(moment.day, last_day))
