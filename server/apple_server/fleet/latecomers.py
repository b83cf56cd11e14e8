"""Sites that came late: they missed a training, or a forget whose ids the registry has not kept."""

from collections.abc import Iterator

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from apple_server.fleet.names import mention
from apple_server.fleet.tables import Ask, Site
from apple_server.storage.tables import Erasure, Selector, Source

_INVITED = select(Site).where(col(Site.sealing_key).is_(None), col(Site.since) < bindparam("by"))


def not_enrolled(session: Session, erasure: Erasure) -> Iterator[str]:
    """A note on each site that was invited by then, and so might be taken to know."""
    invited = session.exec(_INVITED, params={"by": erasure.accepted_at})
    if not (sites := sorted(invited, key=lambda site: site.name)):
        return
    named = select(Selector).where(Selector.erasure_id == erasure.id, Selector.kind == "subject")
    if subject := session.exec(named.limit(1)).first():
        for site in (site for site in sites if subject.dataset_id in (None, site.dataset_id)):
            yield (
                f'Site "{site.name}" has not enrolled, and cannot be told. '
                "File this request again once it has."
            )


def untold(session: Session, site: Site) -> int:
    """How many subjects have a tombstone at the registry, and none at the site."""
    scope = col(Selector.dataset_id)
    subjects = select(Selector.pseudonym).where(Selector.kind == "subject", Selector.tombstone)
    subjects = subjects.where(scope.is_(None) | (scope == site.dataset_id))
    asked = select(Ask.erasure_id).filter_by(dataset_id=site.dataset_id, site=site.pseudonym)
    told = subjects.where(col(Selector.erasure_id).in_(asked)) if site.sealing_key else None
    return len(set(session.exec(subjects)).difference(() if told is None else session.exec(told)))


def latecomers(session: Session, dataset_id: int) -> Iterator[str]:
    """The notes of a training."""
    sites = select(Source.name).where(Source.dataset_id == dataset_id, Source.federated)
    held = set(session.exec(sites))
    for site in session.exec(select(Site).where(Site.dataset_id == dataset_id)).all():
        if site.name not in held:
            yield f"Site {mention(site.id)} has reported no records, and took no part."
        elif subjects := untold(session, site):
            yield (
                f"Site {mention(site.id)} enrolled after subjects were forgotten ({subjects:,}), "
                "and may hold them. File those requests again."
            )
