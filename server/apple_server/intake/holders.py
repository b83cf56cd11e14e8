"""The records that a dataset holds under the ids that an upload brings."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from sqlalchemy import ColumnElement
from sqlmodel import Session, and_, col, select

from apple_server.caller import Caller
from apple_server.datasets.records import numbers_with_ids
from apple_server.storage.database import among
from apple_server.storage.tables import Record, Source

MOST_SHARERS = 16
"""With more sources to an id, each numbers its own rows, and a shared id tells nothing."""

Held = defaultdict[bytes, dict[str, tuple[int, bytes]]]
"""For an id, the sources that have such a record, each with its number and its content."""


@dataclass
class Holders:
    session: Session
    caller: Caller
    dataset_id: int | None
    sources: Mapping[str, Source]
    """Those of the upload."""
    wants_all: bool
    """Whatever that costs. A correction must hear of every source that it may have meant."""
    are_all: bool = True
    """Whether the records of other sources than the upload's were all found too."""

    def of(self, id_sets: Iterable[Collection[bytes]], names: Collection[str]) -> Held:
        """Those of the named sources are always among them."""
        held: Held = defaultdict(dict)
        own = [source for name in names if (source := self.sources[name]).records]
        query = select(Record.id, Source.name, Record.number, Record.content).join(Source)
        query = query.where(self.caller.cleared(col(Source.label)))
        for ids in id_sets:
            theirs = query.where(self._having(ids, own))
            for record, name, number, content in self.session.exec(theirs):
                held[record][name] = number, content
        return held

    def _having(self, ids: Collection[bytes], own: Collection[Source]) -> ColumnElement[bool]:
        """By the index of ids or by that of sources, whichever reads fewer records."""
        most = max(MOST_SHARERS * len(ids), sum(source.records for source in own))
        # Sources that the caller may not see must make no difference to the answer.
        limit = None if self.wants_all or self.caller.clearances is not None else most + 1
        numbers = numbers_with_ids(self.session, self.dataset_id, ids, limit)
        if len(numbers) == limit:
            self.are_all = False
            by_source = among(col(Record.source_id), [source.id for source in own])
            return and_(by_source, col(Record.id).in_(ids))
        return and_(col(Record.dataset_id) == self.dataset_id, among(col(Record.number), numbers))
