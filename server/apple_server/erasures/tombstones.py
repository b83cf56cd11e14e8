"""What forgets have named, so that an upload under way cannot bring it back."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlmodel import Session, col, func, insert, or_, select

from apple.api.erasures import Selection
from apple_server.erasures.selection import readings
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.storage.tables import Erasure, Tombstone


def last_erasure(session: Session) -> int:
    return session.exec(select(func.max(Erasure.id))).one() or 0


def erect(
    session: Session,
    pseudonyms: Pseudonyms,
    erasure: Erasure,
    dataset_id: int | None,
    selection: Selection,
) -> None:
    shared = {"erasure_id": erasure.id, "dataset_id": dataset_id}
    stones = [
        shared | {"kind": kind, "pseudonym": pseudonym}
        for kind, pseudonym in set(_named(pseudonyms, selection))
    ]
    session.exec(insert(Tombstone), params=stones)


@dataclass(frozen=True)
class Tombstones:
    pseudonyms: Pseudonyms
    stones: frozenset[bytes]

    @classmethod
    def since(
        cls, session: Session, pseudonyms: Pseudonyms, dataset_id: int | None, erasure_id: int
    ) -> "Tombstones":
        theirs = or_(col(Tombstone.dataset_id).is_(None), Tombstone.dataset_id == dataset_id)
        query = select(Tombstone.pseudonym).where(theirs, Tombstone.erasure_id > erasure_id)
        return cls(pseudonyms, frozenset(session.exec(query)))

    def cover(self, source: str, record: bytes, subject: bytes | None) -> bool:
        return bool(self.stones) and not self.stones.isdisjoint(
            (
                record,
                subject,
                self.pseudonyms.of("source", source),
                _in(self.pseudonyms, source, record),
            )
        )


def _named(pseudonyms: Pseudonyms, selection: Selection) -> Iterator[tuple[str, bytes]]:
    for kind, ids in (("source", selection.sources), ("subject", selection.subjects)):
        yield from ((kind, pseudonyms.of(kind, text)) for text in ids)
    for text in selection.records:
        for source, bare in readings(text):
            record = pseudonyms.of("record", bare)
            yield "record", record if source is None else _in(pseudonyms, source, record)


def _in(pseudonyms: Pseudonyms, source: str, record: bytes) -> bytes:
    """A record of one source alone."""
    return pseudonyms.of("record of source", f"{record.hex()}{source}")
