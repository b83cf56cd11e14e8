"""Which records a request names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlmodel import Session, col, select

from apple.api.erasures import Ids, Scope, Unmatched
from apple_server.datasets.service import find_dataset
from apple_server.erasures.marks import Mark, all_marks, marked, marks_of
from apple_server.errors import InvalidError
from apple_server.storage.members import Members, members_of
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.storage.tables import Dataset, Record, Source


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


def datasets_in(session: Session, scope: Scope) -> list[Dataset]:
    if scope.dataset is None:
        return list(session.exec(select(Dataset).order_by(col(Dataset.name))))
    return [find_dataset(session, scope.dataset)]


def resolve(
    session: Session, pseudonyms: Pseudonyms, datasets: Sequence[Dataset], requests: Sequence[Ids]
) -> list[Matches]:
    """For each request. They are looked up together, since a list may hold thousands."""
    marks = {mark for ids in requests for mark in all_marks(pseudonyms, ids)}
    hits = [(dataset, marked(session, pseudonyms, dataset.id, marks)) for dataset in datasets]
    return [_matches(session, pseudonyms, hits, ids) for ids in requests]


def _matches(
    session: Session,
    pseudonyms: Pseudonyms,
    hits: list[tuple[Dataset, dict[Mark, list[int]]]],
    ids: Ids,
) -> Matches:
    numbers: dict[int, set[int]] = {dataset.id: set() for dataset, _ in hits}
    marks: dict[Mark, bool] = {}
    unmatched = []
    for kind, texts in ids.ids().items():
        for position, text in enumerate(texts):
            meanings = marks_of(pseudonyms, kind, text)
            for dataset, held in hits:
                named = {number for mark in meanings for number in held.get(mark, ())}
                if kind == "record" and len(named) > 1:
                    raise _ambiguous(session, dataset, text, named)
                numbers[dataset.id] |= named
            if meant := [mark for mark in meanings if any(mark in held for _, held in hits)]:
                marks |= dict.fromkeys(meant, True)
            else:
                marks |= dict.fromkeys(meanings, False)
                unmatched.append(Unmatched(kind=kind, position=position))
    found = [Match(dataset, members_of(numbers[dataset.id])) for dataset, _ in hits]
    return Matches([match for match in found if len(match.records)], marks, unmatched)


def _ambiguous(session: Session, dataset: Dataset, text: str, named: set[int]) -> InvalidError:
    """Sources number their rows on their own, so one id can be two people's. A guess is final."""
    theirs = Record.dataset_id == dataset.id, col(Record.number).in_(sorted(named)[:5])
    sources = session.exec(select(Source.name).join(Record).where(*theirs))
    keys = ", ".join(f"{source}/{text}" for source in sorted(sources))
    return InvalidError(
        f'{len(named)} sources of "{dataset.name}" have a record "{text}". '
        f"Name each one that you mean with its source, as in {keys}."
    )
