"""What a receipt says. It outlives the data, so it holds counts, times and pseudonyms alone."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlmodel import Session, col, select

from apple.api import erasures
from apple.api import receipts as api
from apple_server.erasures.asks import asks_of, statement_of
from apple_server.erasures.reports import describe_erasure
from apple_server.errors import ConflictError
from apple_server.fleet.names import mention, spelled_out
from apple_server.fleet.tables import Ask
from apple_server.receipts.copies import copies_of
from apple_server.receipts.recipes import limits_of_recipes
from apple_server.storage.tables import Dataset, Erasure, ErasureJob, Job, Selector

Draft = dict[str, Any]
"""The fields of a `Receipt`, but for those that its issue sets."""
IN_THE_WAL = (
    "PostgreSQL's write-ahead log and its archives may keep keyed pseudonyms of the records. "
    "They say nothing without the registry's secret, and let its holder check a guess."
)


def draft(session: Session, erasure: Erasure) -> Draft:
    _require_ended(session, erasure)
    report, copies = describe_erasure(session, erasure), copies_of(session, erasure)
    own = select(Selector).where(Selector.erasure_id == erasure.id).order_by(col(Selector.id))
    selectors = session.exec(own).all()
    scope = selectors[0].dataset_id
    return report.model_dump(include=set(api.Receipt.model_fields)) | {
        "erasure": erasure.id,
        "summary": " ".join(_summary(report, selectors)),
        "dataset": session.get_one(Dataset, scope).name if scope else None,
        "selected": [_selected(selector) for selector in selectors],
        "stages_rebuilt": len({stage.replaced_by for stage in copies.stages} - {None}),
        "copies": copies,
        "sites": [_asked(session, one) for one in asks_of(session, erasure)],
        "out_of_reach": [
            *_out_of_reach(report, copies),
            *limits_of_recipes(session, erasure, scope),
            *([IN_THE_WAL] if session.get_bind().dialect.name == "postgresql" else []),
        ],
        "reissued": erasure.restored,
    }


def _require_ended(session: Session, erasure: Erasure) -> None:
    own = select(Job).join(ErasureJob).where(ErasureJob.erasure_id == erasure.id)
    if job := session.exec(own.where(Job.status != "done")).first():
        state = "has failed, and is being tried again" if job.status == "failed" else "is at work"
        raise ConflictError(
            f"Erasure {erasure.id} has no receipt until it ends. Job {job.id} {state}: "
            f"`apple erasures {erasure.id} --wait` follows it.",
            job=job.id,
        )
    if sites := [mention(one.site_id) for one in asks_of(session, erasure) if one.site_id]:
        raise ConflictError(
            f"Erasure {erasure.id} has no receipt until these sites have acknowledged it: "
            f"{spelled_out(session, ', '.join(sites))}. `apple site list` shows who is online."
        )


def _asked(session: Session, ask: Ask) -> api.AskedSite:
    said = statement_of(ask)
    return api.AskedSite.model_validate(
        {
            "dataset": session.get_one(Dataset, ask.dataset_id).name,
            "site": ask.site.hex(),
            "records": said and said.records,
            "acknowledgement": ask.acknowledgement,
        }
    )


def _selected(selector: Selector) -> api.Selected:
    return api.Selected.model_validate(
        selector.model_dump(include={"kind", "matched", "tombstone"})
        | {
            "pseudonym": selector.pseudonym.hex(),
            "source": selector.source.hex() if selector.source else None,
        }
    )


def _summary(report: erasures.Erasure, selectors: Sequence[Selector]) -> Iterator[str]:
    records = "1 record" if report.records == 1 else f"{report.records:,} records"
    if not report.records:
        yield "Nothing matched, so nothing was erased."
    elif report.reason == "relabel":
        yield f"The registry took {records} out of every model, and keeps them under a new label."
    else:
        yield f"The registry destroyed {records}, and all that it had computed from the data."
    if report.records and report.unmatched:
        yield f"Of the ids that were named, {len(report.unmatched):,} matched nothing."
    if signed := sum(site.status == "acknowledged" for site in report.sites):
        yield f"Sites that have signed that they use and cache none of it any more: {signed}."
    if removed := sum(site.status == "removed" for site in report.sites):
        yield f"Sites that never answered, and whose records were all taken out instead: {removed}."
    if report.unsearched:
        yield f"Not searched, for lack of a subject column: {', '.join(report.unsearched)}."
    standing = sum(selector.tombstone for selector in selectors)
    if standing == len(selectors):
        yield "A tombstone stands: what was named is left out of any later upload."
    elif standing:
        yield "A tombstone stands for only a part of what was named."
    else:
        yield "No tombstone stands, so the data can be added again."
    if report.restored:
        yield (
            "This receipt is reissued after a restore. It lists the copies that the restored "
            "registry knows of, and one from before the restore still holds."
        )


def _out_of_reach(report: erasures.Erasure, copies: api.Copies) -> Iterator[str]:
    if report.unsearched:
        yield (
            "Whatever the datasets that were not searched hold of a subject is still there, and "
            "in their models. Only a request that names those records or their source reaches it."
        )
    if report.sites:
        yield (
            "What a site did is known from its own word. Its files, and any weights that it kept "
            "against the daemon's rules, are its operator's to destroy. A site that had not "
            "enrolled is not told."
        )
    if copies.downloads:
        yield (
            "The downloads that are listed hold what was learnt from the data. "
            "Only their holders can delete them."
        )
    if copies.backups:
        yield (
            "The backups that are listed hold the data until they are destroyed. "
            "A restore erases it again before it serves anything."
        )
    if copies.versions:
        yield "Predictions that were made before the request was accepted are not recalled."
    if report.records:
        yield "The files that the data came from, and rows that were read out, stay where they are."
        yield "Column types and class names that were inferred from the rows stay in the schema."
    if report.audit and report.audit.versions:
        yield "The audit's figures were computed from the data. They are aggregates, and they stay."
    if copies.earlier_erasures:
        yield (
            "The earlier erasures that are listed may have taken records of what was named, and "
            "nothing tells any more whose those were. Their downloads and backups are listed too."
        )
    elif report.reason != "forget":
        yield "Records that were erased before are accounted for on the receipts of those erasures."
    yield "The pseudonyms stay. With the registry's secret, a guessed id can be checked by them."
