"""What a request did, or would do."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, bindparam
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from apple.api import erasures as api
from apple.federation.cohorts import is_cohort, plan
from apple.models.architecture import profile
from apple_server.audits.reports import erasure_audit
from apple_server.caller import Caller
from apple_server.erasures.asks import asks_of, describe_ask, unfinished_erasures
from apple_server.erasures.selection import Match, Matches, datasets_of
from apple_server.errors import NotFoundError
from apple_server.fleet.latecomers import not_enrolled
from apple_server.fleet.names import mention, offline_among, spelled_out
from apple_server.fleet.tables import Ask, Site
from apple_server.graph.layout import inherit
from apple_server.graph.stages import match as match_stages
from apple_server.graph.taint import Downstream
from apple_server.models.revocation import reached_by
from apple_server.models.versions import aliases_of, is_withdrawn, numbered, recipe_and_schema
from apple_server.privacy.withdrawals import Rebuild, unaffordable, withdrawal_note
from apple_server.storage.tables import (
    Dataset,
    Erasure,
    ErasureJob,
    Job,
    Model,
    Revocation,
    Selector,
    Version,
    now,
)
from apple_server.students.costs import unaffordable_students
from apple_server.students.tables import is_student
from apple_server.tuning.foresight import Foresight

_JOBS = select(Job).join(ErasureJob).where(ErasureJob.erasure_id == bindparam("erasure"))
_REVOKED = (
    select(Version, Revocation.aliases)
    .join(Revocation)
    .where(Revocation.erasure_id == bindparam("erasure"))
    .order_by(col(Version.id))
)


def find_erasure(session: Session, caller: Caller, erasure_id: int) -> Erasure:
    """It also tells where an id is not, so all that was searched must be the caller's."""
    if not (erasure := session.get(Erasure, erasure_id)):
        raise NotFoundError(f"There is no erasure {erasure_id}. `apple erasures` lists them.")
    for dataset in datasets_of(session, erasure):
        caller.require_whole(dataset)
    return erasure


def listing(session: Session, caller: Caller, search: api.ErasureSearch) -> SelectOfScalar[Erasure]:
    def has_job(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
        own = select(Job.id).join(ErasureJob).where(ErasureJob.erasure_id == Erasure.id)
        return own.where(*conditions).exists()

    query, scope = select(Erasure), col(Selector.dataset_id)
    if hidden := caller.partly_hidden(session):
        barred = select(Selector.erasure_id).where(scope.in_(hidden) | scope.is_(None))
        query = query.where(col(Erasure.id).not_in(barred))
    unfinished, deadline = col(Erasure.id).in_(unfinished_erasures()), col(Erasure.deadline)
    if search.open:
        query = query.where(unfinished)
    if search.overdue:
        late = has_job(col(Job.finished_at) > deadline) | (col(Erasure.accepted_at) > deadline)
        late |= (
            select(Ask.id)
            .where(Ask.erasure_id == Erasure.id, col(Ask.closed_at) > deadline)
            .exists()
        )
        query = query.where(late | (unfinished & (deadline < now())))
    if search.reference is not None:
        query = query.where(Erasure.reference == search.reference)
    return query


def describe_erasure(session: Session, erasure: Erasure) -> api.Erasure:
    own = {"erasure": erasure.id}
    jobs, revoked = session.exec(_JOBS, params=own).all(), session.exec(_REVOKED, params=own).all()
    listed = [_revocation(session, version, aliases) for version, aliases in revoked]
    heirs = [
        (numbered(session, version.model_id, version.successor) if version.successor else None)
        or version
        for (version, _), revocation in zip(revoked, listed, strict=True)
        if revocation.aliases and not revocation.withdrawn
    ]
    asks = asks_of(session, erasure)
    unanswered = [one.site_id for one in asks if one.site_id]
    statuses = {job.status for job in jobs} | ({"running"} if unanswered else set())
    done = statuses <= {"done"}
    moments = [*(job.finished_at for job in jobs), *(one.closed_at for one in asks)]
    ends = [erasure.accepted_at, *filter(None, moments)]
    error = next((job.error for job in jobs if job.status == "failed"), None)
    return api.Erasure.model_validate(
        erasure.model_dump(include=set(api.Erasure.model_fields))
        | {
            "status": _status(statuses) if erasure.records or not done else "no_match",
            "dry_run": False,
            "datasets": sorted({session.get_one(Dataset, job.dataset_id).name for job in jobs}),
            "unmatched": _settled(erasure.unmatched, [one for one in asks if one.site_id]),
            "sites": [describe_ask(session, one) for one in asks],
            "waiting_for": _waiting_for(session, jobs, unanswered),
            "stages_trained": sum(job.stages_done for job in jobs),
            "stages_total": sum(heir.total("stages") for heir in heirs),
            "revoked": listed,
            "notes": [
                *(spelled_out(session, note) for job in jobs for note in job.notes),
                *_lost(session, asks),
                *not_enrolled(session, erasure),
            ],
            "jobs": [job.id for job in jobs],
            "error": error and spelled_out(session, error),
            "alerts": [heir.alert for heir in heirs if heir.alert],
            "audit": erasure_audit(session, erasure.id) if done else None,
            "overdue": (max(ends) if done else now()) > erasure.deadline,
            "finished_at": max(ends) if done else None,
        }
    )


def _settled(unmatched: list[dict[str, Any]], unanswered: Sequence[Ask]) -> list[dict[str, Any]]:
    """An id is not unmatched while a site may still find it."""
    pending = {(kind, position) for one in unanswered for kind, position, _ in one.named}
    return [miss for miss in unmatched if (miss["kind"], miss["position"]) not in pending]


def _waiting_for(session: Session, jobs: Sequence[Job], unanswered: list[int]) -> list[str]:
    """Nobody, while anything else is under way."""
    if any(job.status != "done" and not job.waits_for for job in jobs):
        return []
    if len(offline_among(session, unanswered)) < len(unanswered):
        return []
    return offline_among(session, [*unanswered, *(s for job in jobs for s in job.waits_for or ())])


def _lost(session: Session, asks: Sequence[Ask]) -> Iterator[str]:
    for one in asks:
        if one.site_id and not one.blob_id:
            name = spelled_out(session, mention(one.site_id))
            yield (
                f"A restore has lost the ids that site {name} was to be told. "
                "File a request for the same ids, and this one ends with it."
            )


def dry_run(
    session: Session,
    matches: Matches,
    reason: api.Reason,
    sites: Sequence[Site] = (),
    foresight: Foresight | None = None,
) -> api.Erasure:
    """The plan of the successors, not carried out. `sites` are those that would be asked."""
    report = api.Erasure(
        id=None,
        reason=reason,
        status="planned" if matches.found or sites else "no_match",
        dry_run=True,
        datasets=[match.dataset.name for match in matches.found],
        records=sum(len(match.records) for match in matches.found),
        unmatched=[miss for miss in matches.unmatched if not sites or miss.kind == "source"],
        unsearched=matches.unsearched,
        stages_destroyed=0,
        stages_trained=0,
        stages_total=0,
        revoked=[],
        notes=[],
        jobs=[],
    )
    for match in matches.found:
        _foresee(
            session, match, reached_by(session, match.dataset.id, match.records), report, foresight
        )
    for site in sites:
        dataset = session.get_one(Dataset, site.dataset_id).name
        report.sites.append(api.SiteAnswer(site=site.name, dataset=dataset, status="to_ask"))
    if sites:
        report.waiting_for = offline_among(session, [site.id for site in sites])
        report.notes.append(
            "Only the sites know whom they hold, so these figures leave them out. A site's cohorts "
            "sit out until it has answered, and are trained again if it held any of the data."
        )
    return report


def _foresee(
    session: Session,
    match: Match,
    found: Downstream,
    report: api.Erasure,
    foresight: Foresight | None,
) -> None:
    missing: set[bytes] = set()
    rebuilds = {
        version.id: _rebuild(session, match, version)
        for version in found.versions
        if aliases_of(session, version) and not is_withdrawn(session, version)
    }
    withdrawn = set(unaffordable(session, match.dataset.id, list(rebuilds.values())))
    students = [one.version for one in rebuilds.values() if is_student(one.version)]
    withdrawn |= set(unaffordable_students(session, students, withdrawn))
    if foresight:
        foresight.expect(session, match, [rebuilds[key] for key in rebuilds.keys() - withdrawn])
    listed = {(one.model, one.version) for one in report.revoked}
    for version in found.versions:
        aliases = [alias.name for alias in aliases_of(session, version)]
        revocation = _revocation(session, version, aliases)
        if (revocation.model, revocation.version) in listed:
            continue  # a student, which its pool and its teachers both lead to
        report.revoked.append(revocation)
        name = f"{revocation.model}:{revocation.version}"
        if version.id in withdrawn:
            revocation.withdrawn = True
            report.notes.append(withdrawal_note(name))
        if revocation.withdrawn or not aliases:
            continue
        if is_student(version):
            report.stages_total += version.total("stages")
            report.stages_trained += version.total("stages")
            continue
        recipe, progress = recipe_and_schema(session, version)[0], rebuilds[version.id].progress
        chains = [shard.chain for shard in progress]
        missing.update(stage.key for shard in progress for stage in shard.missing)
        report.stages_total += sum(map(len, chains))
        if not chains:
            report.notes.append(f"{name} loses all its records, so its successor cannot predict.")
        elif (
            len(chains) > len({chain[0].shard.label for chain in chains})
            and all(shard.missing for shard in progress)
            and not any(is_cohort(chain[0].shard.index) for chain in chains)
            and not profile(recipe.arch).additive
        ):
            report.notes.append(
                f"Every shard of {name} holds some of these records, since it is placed by "
                f"{recipe.place_by}. All {len(chains)} shards are trained again."
            )
    report.stages_destroyed += found.standing
    report.stages_trained += len(missing)


def _rebuild(session: Session, match: Match, version: Version) -> Rebuild:
    recipe, schema = recipe_and_schema(session, version)
    chains = plan(recipe, schema, inherit(session, version.id, without=match.records))
    return Rebuild(version, match_stages(session, chains, version.id))


def _status(jobs: set[str]) -> str:
    """There is no job where a restored backup is older than all its records."""
    return "failed" if "failed" in jobs else "done" if jobs <= {"done"} else "running"


def _revocation(session: Session, version: Version, aliases: Sequence[str]) -> api.Revocation:
    return api.Revocation(
        model=session.get_one(Model, version.model_id).name,
        version=version.number,
        aliases=list(aliases),
        successor=version.successor,
        withdrawn=is_withdrawn(session, version),
    )
