"""Which records a request names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlmodel import Session, col, select

from apple.api.erasures import Selection, SelectorKind, Unmatched
from apple_server.datasets.service import find_dataset
from apple_server.errors import InvalidError
from apple_server.storage.database import among, batches
from apple_server.storage.members import Members, members_of
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.storage.tables import Dataset, Record, Source

Hit = tuple[SelectorKind, str, int]
"""An id of the request, with its kind, and the number of a record that it names."""


@dataclass(frozen=True)
class Match:
    dataset: Dataset
    records: Members


@dataclass(frozen=True)
class Matches:
    found: list[Match]
    unmatched: list[Unmatched]


def resolve(session: Session, pseudonyms: Pseudonyms, selection: Selection) -> Matches:
    if selection.dataset is None:
        datasets = list(session.exec(select(Dataset).order_by(col(Dataset.name))))
    else:
        datasets = [find_dataset(session, selection.dataset)]

    found = []
    matched: set[tuple[SelectorKind, str]] = set()
    for dataset in datasets:
        hits = [
            *_of_sources(session, dataset, selection.sources),
            *_of_subjects(session, pseudonyms, dataset, selection.subjects),
            *_of_records(session, pseudonyms, dataset, selection.records),
        ]
        if hits:
            found.append(Match(dataset, members_of(number for *_, number in hits)))
            matched.update((kind, text) for kind, text, _ in hits)
    unmatched = [
        Unmatched(kind=kind, position=position)
        for kind, ids in selection.ids().items()
        for position, text in enumerate(ids)
        if (kind, text) not in matched
    ]
    return Matches(found, unmatched)


def readings(text: str) -> Iterator[tuple[str | None, str]]:
    """Each source and id that a text could mean. Both may hold a slash themselves."""
    yield None, text
    for at, character in enumerate(text):
        if character == "/":
            yield text[:at], text[at + 1 :]


def _of_sources(session: Session, dataset: Dataset, names: Sequence[str]) -> Iterator[Hit]:
    for some in batches(names):
        named = select(Source.id, Source.name).where(
            Source.dataset_id == dataset.id, col(Source.name).in_(some)
        )
        sources = dict(session.exec(named).all())
        theirs = select(Record.source_id, Record.number).where(
            among(col(Record.source_id), sources)
        )
        yield from (("source", sources[source], number) for source, number in session.exec(theirs))


def _of_subjects(
    session: Session, pseudonyms: Pseudonyms, dataset: Dataset, ids: Sequence[str]
) -> Iterator[Hit]:
    for some in batches(ids):
        texts: dict[bytes | None, str] = {pseudonyms.of("subject", text): text for text in some}
        theirs = select(Record.subject, Record.number).where(
            Record.dataset_id == dataset.id, col(Record.subject).in_(texts)
        )
        yield from (("subject", texts[subject], number) for subject, number in session.exec(theirs))


def _of_records(
    session: Session, pseudonyms: Pseudonyms, dataset: Dataset, ids: Sequence[str]
) -> Iterator[Hit]:
    meanings = {
        text: [(source, pseudonyms.of("record", bare)) for source, bare in readings(text)]
        for text in ids
    }
    holders: dict[bytes, dict[int, str]] = defaultdict(dict)
    for some in batches(list({keyed for ways in meanings.values() for _, keyed in ways})):
        query = select(Record.id, Record.number, Source.name).join(Source)
        for keyed, number, source in session.exec(
            query.where(Record.dataset_id == dataset.id, col(Record.id).in_(some))
        ):
            holders[keyed][number] = source

    for text, ways in meanings.items():
        named = {
            number: source
            for wanted, keyed in ways
            for number, source in holders[keyed].items()
            if wanted in (None, source)
        }
        # Sources number their rows on their own, so one id can be two people's. A guess is final.
        if len(named) > 1:
            keys = ", ".join(f"{source}/{text}" for source in sorted(named.values())[:5])
            raise InvalidError(
                f'{len(named)} sources of "{dataset.name}" have a record "{text}". Nothing was '
                f"erased. Name each one that you mean with its source, as in {keys}."
            )
        yield from (("record", text, number) for number in named)
