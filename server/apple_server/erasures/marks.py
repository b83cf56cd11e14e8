"""What a request names, as keyed pseudonyms: the only form in which that outlives it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from apple.api.erasures import Ids, SelectorKind
from apple_server.datasets.records import numbers_with_ids
from apple_server.storage.database import among, among_given, batches
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.storage.tables import Record, Source

_IDS = select(Record.id, Record.source_id, Record.number).where(
    Record.dataset_id == bindparam("dataset"), among_given(col(Record.number), "numbers")
)
_SOURCES = select(Source.id, Source.name).where(Source.dataset_id == bindparam("dataset"))


class Mark(NamedTuple):
    kind: SelectorKind
    pseudonym: bytes
    source: bytes | None = None
    """For a record of one source alone, that source's pseudonym."""


def marks_of(pseudonyms: Pseudonyms, kind: SelectorKind, text: str) -> list[Mark]:
    """All that a text could mean. A source's name and a record's id may both hold a slash."""
    marks = [Mark(kind, pseudonyms.of(kind, text))]
    for at in (at for at, character in enumerate(text) if character == "/" and kind == "record"):
        source, bare = pseudonyms.of("source", text[:at]), pseudonyms.of(kind, text[at + 1 :])
        marks.append(Mark(kind, bare, source))
    return marks


def all_marks(pseudonyms: Pseudonyms, ids: Ids) -> set[Mark]:
    return {
        mark
        for kind, texts in ids.ids().items()
        for text in texts
        for mark in marks_of(pseudonyms, kind, text)
    }


def marks_on(source: bytes, record: bytes, subject: bytes | None) -> Iterator[Mark]:
    """Each mark that would name a record."""
    yield from (Mark("source", source), Mark("record", record), Mark("record", record, source))
    if subject:
        yield Mark("subject", subject)


def marked(
    session: Session, pseudonyms: Pseudonyms, dataset_id: int, marks: Collection[Mark]
) -> dict[Mark, list[int]]:
    """The numbers of the records that each mark names. One that names none is absent."""
    wanted: dict[str, set[bytes]] = defaultdict(set)
    for mark in marks:
        wanted[mark.kind].add(mark.pseudonym)
    sources: dict[int, bytes] = {}
    if wanted["source"] or any(mark.source for mark in marks):
        names = session.exec(_SOURCES, params={"dataset": dataset_id})
        sources = {source: pseudonyms.of("source", name) for source, name in names}

    found: dict[Mark, list[int]] = defaultdict(list)
    if named := [source for source, keyed in sources.items() if keyed in wanted["source"]]:
        theirs = select(Record.source_id, Record.number).where(among(col(Record.source_id), named))
        for source, number in session.exec(theirs):
            found[Mark("source", sources[source])].append(number)

    own = Record.dataset_id == dataset_id
    for some in batches(list(wanted["subject"])):
        about = select(Record.subject, Record.number).where(own, col(Record.subject).in_(some))
        for subject, number in session.exec(about):
            found[Mark("subject", subject or b"")].append(number)
    for some in batches(list(wanted["record"])):
        numbered = {"dataset": dataset_id, "numbers": numbers_with_ids(session, dataset_id, some)}
        for record, source, number in session.exec(_IDS, params=numbered):
            for mark in {Mark("record", record), Mark("record", record, sources.get(source))}:
                found[mark].append(number)
    return {mark: found[mark] for mark in marks if mark in found}
