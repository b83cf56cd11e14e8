"""The sources that an upload names. It sets the terms of a new one, and changes no other's."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlmodel import Session, col, select

from apple.api import datasets as api
from apple.errors import DataError
from apple_server.caller import Caller
from apple_server.datasets.tables import SOURCE_TERMS, LostSource
from apple_server.errors import ForbiddenError
from apple_server.fleet.tables import Site
from apple_server.storage.database import batches
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.storage.tables import Source, now


@dataclass(frozen=True)
class Named:
    sources: dict[str, Source]
    """One that has no records yet is not in the session."""
    lost: dict[str, LostSource]
    """Those of them that take the terms which they had before a restore."""


def named_in(
    session: Session,
    pseudonyms: Pseudonyms,
    dataset_id: int | None,
    names: Sequence[str],
    options: api.AddOptions,
) -> Named:
    own = select(Source).where(Source.dataset_id == dataset_id)
    queries = (own.where(col(Source.name).in_(some)) for some in batches(names))
    known = {source.name: source for query in queries for source in session.exec(query)}
    remembered = session.exec(select(LostSource).where(LostSource.dataset_id == dataset_id))
    lost = {one.pseudonym: one for one in remembered}
    asked = options.model_dump(include=SOURCE_TERMS) | {"label": options.label or api.DEFAULT_LABEL}
    sites = set(session.exec(select(Site.name).where(Site.dataset_id == dataset_id)))
    named = Named({}, {})
    for name in names:
        if name in sites:
            raise DataError(f'Source "{name}" is a site. Give these rows another --source.')
        terms: dict[str, Any] = asked
        if lost and (former := lost.get(pseudonyms.of("source", name))):
            named.lost[name], terms = former, former.model_dump(include=SOURCE_TERMS)
        named.sources[name] = known.get(name) or Source(name=name, **terms)
    return named


def require_terms(caller: Caller, dataset: str, named: Named, options: api.AddOptions) -> None:
    expiry = options.expires_at
    if expiry and expiry <= now():
        raise DataError(f"The expiry, {_time(expiry)}, has passed. Give a date in the future.")
    for name, source in named.sources.items():
        if (source.records or name in named.lost) and not caller.sees(source.label):
            raise ForbiddenError(f'Token "{caller.name}" may not add to "{name}".')
        caller.require(source.label)
        change = f"An eraser can change that with `apple source {dataset} NAME"
        if options.label not in (None, source.label):
            raise DataError(
                f'Source "{name}" has the label "{source.label}". Leave --label out. '
                f"{change} --label LABEL`."
            )
        if expiry not in (None, source.expires_at):
            term = f"expires {_time(source.expires_at)}" if source.expires_at else "has no expiry"
            raise DataError(
                f'Source "{name}" {term}. Leave --expires out. {change} --expires DATE`.'
            )
        if options.evaluation != source.evaluation:
            use = "is part of the evaluation set" if source.evaluation else "is trained on"
            raise DataError(
                f'Source "{name}" {use}. Give these rows another --source, or '
                f"{'add' if source.evaluation else 'leave out'} --evaluation."
            )


def _time(moment: datetime) -> str:
    return f"{moment:%F %T} UTC"
