"""The part of a request that only sites can carry out, since only they know whom they hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import bindparam, union
from sqlmodel import Session, col, delete, select
from sqlmodel.sql.expression import SelectOfScalar

from apple.api.erasures import Ids, SelectorKind, SiteAnswer
from apple.api.receipts import SiteStatement
from apple.federation.messages import Order
from apple.federation.sealing import seal
from apple_server.audit.log import record
from apple_server.datasets.service import schema_of
from apple_server.erasures.selection import Matches
from apple_server.errors import InvalidError
from apple_server.fleet.tables import Absence, Ask, Site
from apple_server.graph.withholding import OF_ITS_SITE, review
from apple_server.storage.blobs import new_writer
from apple_server.storage.members import Members, members_of
from apple_server.storage.store import Store
from apple_server.storage.tables import (
    SYSTEM,
    Dataset,
    Erasure,
    ErasureJob,
    Job,
    Record,
    Source,
    now,
)

IS_OPEN = col(Ask.site_id).is_not(None)

_ASKS = select(Ask).where(Ask.erasure_id == bindparam("erasure")).order_by(col(Ask.id))


@dataclass(frozen=True)
class Question:
    site: Site
    ids: list[tuple[SelectorKind, int, str, str]]
    """Each with its kind, its position and its text in the request, and its text at the site."""

    def at_site(self, kind: SelectorKind) -> tuple[str, ...]:
        return tuple(own for its_kind, *_, own in self.ids if its_kind == kind)


def questions(session: Session, datasets: Sequence[Dataset], ids: Ids) -> Iterator[Question]:
    """None goes to a site that the request takes out as a whole."""
    for dataset in (one for one in datasets if one.federated):
        schema = schema_of(session, dataset)
        for site in _enrolled(session, dataset):
            named: list[tuple[SelectorKind, int, str, str]] = []
            if schema.subject_column:
                named += [("subject", at, text, text) for at, text in enumerate(ids.subjects)]
            for at, text in enumerate(ids.records):
                own = text.removeprefix(f"{site.name}/")
                # An id that comes from the content means the same record anywhere.
                if own != text or not (schema.id_column or "/" in text):
                    named.append(("record", at, text, own))
            if named and site.name not in ids.sources:
                yield Question(site, named)


def require_placed(
    session: Session, datasets: Sequence[Dataset], ids: Ids, matches: Matches
) -> None:
    """Sources number their rows on their own, so a bare id could be anyone's at any site."""
    unmatched = [ids.records[miss.position] for miss in matches.unmatched if miss.kind == "record"]
    for dataset in (one for one in datasets if one.federated):
        bare = next((text for text in unmatched if "/" not in text), None)
        sites = _enrolled(session, dataset) if bare else []
        if sites and schema_of(session, dataset).id_column:
            raise InvalidError(
                f'The registry has no record "{bare}", and cannot tell which site has. '
                f"Name it with its source, as in {sites[0].name}/{bare}."
            )


def ask(
    store: Store,
    session: Session,
    action: Literal["forget", "retire", "lift"],
    asked: Sequence[tuple[Erasure | None, Question]],
) -> None:
    if not asked:
        return
    writer, blobs = new_writer(), []
    for erasure, question in asked:
        site, at_site = question.site, question.at_site
        assert site.sealing_key
        order = Order(action=action, subjects=at_site("subject"), records=at_site("record"))
        blobs.append(store.blobs.seal(seal(order, site.sealing_key), writer))
        named = [
            [kind, at, store.pseudonyms.of(kind, text).hex()] for kind, at, text, _ in question.ids
        ]
        open_ask(session, erasure, site, named).blob_id = blobs[-1].id
        if erasure:
            dataset = session.get_one(Dataset, site.dataset_id).name
            told = {"erasure": erasure.id, "dataset": dataset, "site": site.pseudonym}
            record(session, SYSTEM, "site.asked", **told, named=named)
    store.keep(session, blobs)
    withhold(session, {question.site.dataset_id for erasure, question in asked if erasure})


def open_ask(session: Session, erasure: Erasure | None, site: Site, named: list[Any]) -> Ask:
    made = Ask(
        erasure_id=erasure.id if erasure else None,
        dataset_id=site.dataset_id,
        site_id=site.id,
        site=site.pseudonym,
        named=named,
    )
    session.add(made)
    return made


def withhold(session: Session, dataset_ids: set[int]) -> None:
    """Also ends the leases there: a job may be about to commit a round of the sites in doubt."""
    for dataset_id in dataset_ids | review(session):
        session.get_one(Dataset, dataset_id).erasures += 1


def remove_site(session: Session, site: Site) -> list[tuple[Erasure, Members]]:
    """Gives the requests that it has not answered. Any of its records may have been theirs."""
    theirs = select(Record.number).join(Source).join(Site, OF_ITS_SITE).where(Site.id == site.id)
    records, unanswered = members_of(session.exec(theirs)), []
    for owed in session.exec(select(Ask).where(Ask.site_id == site.id)).all():
        Store.doom(session, [owed.blob_id])
        owed.site_id, owed.blob_id, owed.closed_at = None, None, now()
        if owed.erasure_id and len(records):
            unanswered.append((erasure := session.get_one(Erasure, owed.erasure_id), records))
            erasure.records += len(records)
    session.exec(delete(Absence).where(col(Absence.site_id) == site.id))
    session.flush()
    session.delete(site)
    session.get_one(Dataset, site.dataset_id).vacuum_by = now()  # its name is stored as it came
    return unanswered


def unfinished_erasures() -> SelectOfScalar[int]:
    """The ids of those with a job that is not done, or a site that has not answered."""
    at_work = select(ErasureJob.erasure_id).join(Job).where(Job.status != "done")
    unanswered = select(Ask.erasure_id).where(IS_OPEN, col(Ask.erasure_id).is_not(None))
    return select(union(at_work, unanswered).subquery().c[0])


def answered_among(session: Session, erasure_ids: Sequence[int]) -> list[int]:
    unanswered = set(session.exec(select(Ask.erasure_id).where(IS_OPEN)))
    return [one for one in erasure_ids if one not in unanswered]


def asks_of(session: Session, erasure: Erasure) -> Sequence[Ask]:
    return session.exec(_ASKS, params={"erasure": erasure.id}).all()


def statement_of(answered: Ask) -> SiteStatement | None:
    signed = answered.acknowledgement
    return SiteStatement.model_validate_json(signed["statement"]) if signed else None


def describe_ask(session: Session, one: Ask) -> SiteAnswer:
    own = Site.dataset_id == one.dataset_id, Site.pseudonym == one.site
    said = statement_of(one)
    return SiteAnswer(
        site=session.exec(select(Site.name).where(*own)).first(),
        dataset=session.get_one(Dataset, one.dataset_id).name,
        status="acknowledged" if said else "asked" if one.site_id else "removed",
        records=said.records if said else None,
    )


def _enrolled(session: Session, dataset: Dataset) -> Sequence[Site]:
    own = select(Site).where(Site.dataset_id == dataset.id, col(Site.sealing_key).is_not(None))
    return sorted(session.exec(own), key=lambda site: site.name)
