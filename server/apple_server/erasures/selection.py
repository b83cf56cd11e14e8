"""Which records a request names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlmodel import Session, col, select

from apple.api.erasures import Ids, Scope, Unmatched
from apple_server.datasets.service import find_dataset, schema_of
from apple_server.erasures.marks import Mark, all_marks, marked, marks_of
from apple_server.errors import InvalidError
from apple_server.storage.database import among
from apple_server.storage.members import Members, members_of
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.storage.tables import Dataset, Erasure, Record, Selector, Source


@dataclass(frozen=True)
class Match:
    dataset: Dataset
    records: Members


@dataclass(frozen=True)
class Matches:
    found: list[Match]
    marks: dict[Mark, bool]
    """What was named, each with whether it matched."""
    unmatched: list[Unmatched] = field(default_factory=list)
    unsearched: list[str] = field(default_factory=list)
    """The datasets in which its subjects could not be looked for."""


def datasets_in(session: Session, scope: Scope) -> list[Dataset]:
    if scope.dataset is None:
        return list(session.exec(select(Dataset).order_by(col(Dataset.name))))
    return [find_dataset(session, scope.dataset)]


def datasets_of(session: Session, erasure: Erasure) -> Sequence[Dataset]:
    """Those that it was made for, whether anything matched there or not."""
    own, datasets = Selector.erasure_id == erasure.id, select(Dataset)
    named = session.exec(select(Selector.dataset_id).where(own).limit(1)).first()
    return session.exec(datasets.where(Dataset.id == named) if named else datasets).all()


def resolve(
    session: Session, pseudonyms: Pseudonyms, datasets: Sequence[Dataset], requests: Sequence[Ids]
) -> list[Matches]:
    """For each request. They are looked up together, since a list may hold thousands."""
    marks = {mark for ids in requests for mark in all_marks(pseudonyms, ids)}
    hits = [(dataset, marked(session, pseudonyms, dataset.id, marks)) for dataset in datasets]
    blind = without_subjects(session, datasets) if any(ids.subjects for ids in requests) else []
    if blind and len(blind) == sum(bool(dataset.schema_version) for dataset in datasets):
        raise InvalidError(
            f"{', '.join(blind[:5])}: there is no subject column, so no subject can be found. "
            "Name the person's records or their source instead."
        )
    return [_matches(session, pseudonyms, hits, blind, ids) for ids in requests]


def without_subjects(session: Session, datasets: Sequence[Dataset]) -> list[str]:
    """There, "no match" would read as "not in the data", which nobody knows."""
    declared = (dataset for dataset in datasets if dataset.schema_version)
    return [one.name for one in declared if not schema_of(session, one).subject_column]


def _matches(
    session: Session,
    pseudonyms: Pseudonyms,
    hits: list[tuple[Dataset, dict[Mark, list[int]]]],
    blind: list[str],
    ids: Ids,
) -> Matches:
    numbers: dict[int, set[int]] = {dataset.id: set() for dataset, _ in hits}
    marks: dict[Mark, bool] = {}
    unmatched = []
    for kind, texts in ids.ids().items():
        for position, text in enumerate(texts):
            meanings = marks_of(pseudonyms, kind, text)
            named = {
                dataset.id: {number for mark in meanings for number in held.get(mark, ())}
                for dataset, held in hits
            }
            if kind == "record" and sum(map(len, named.values())) > 1:
                _require_one_source(session, text, named)
            for dataset_id, own in named.items():
                numbers[dataset_id] |= own
            if meant := [mark for mark in meanings if any(mark in held for _, held in hits)]:
                marks |= dict.fromkeys(meant, True)
            else:
                marks |= dict.fromkeys(meanings, False)
                unmatched.append(Unmatched(kind=kind, position=position))
    found = [Match(dataset, members_of(numbers[dataset.id])) for dataset, _ in hits]
    found = [match for match in found if len(match.records)]
    return Matches(found, marks, unmatched, blind if ids.subjects else [])


def _require_one_source(session: Session, text: str, named: dict[int, set[int]]) -> None:
    """Sources number their rows on their own, so one id can be two people's. A guess is final."""
    sources: set[str] = set()
    for dataset_id, numbers in named.items():
        theirs = Record.dataset_id == dataset_id, among(col(Record.number), numbers)
        sources.update(session.exec(select(Source.name).join(Record).where(*theirs)))
    if len(sources) > 1:
        keys = ", ".join(f"{source}/{text}" for source in sorted(sources)[:5])
        raise InvalidError(
            f'{len(sources)} sources have a record "{text}". '
            f"Name each one that you mean with its source, as in {keys}."
        )
