"""Which rows of an upload are new. Adding is set union."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlmodel import Session, col, select

from apple.errors import DataError
from apple_server.caller import Caller
from apple_server.erasures.tombstones import Tombstones
from apple_server.storage.tables import Record, Source
from apple_server.tasks.intake import Arrival


class Row(NamedTuple):
    """A row of an arrival's index."""

    source: str
    file: str
    line: int
    id: bytes
    subject: bytes | None
    content: bytes

    @property
    def where(self) -> str:
        return f"{self.file}, line {self.line}"


def rows_of(arrival: Arrival) -> list[Row]:
    return list(map(Row, *(arrival.index[name].to_pylist() for name in Row._fields)))


@dataclass
class Sieve:
    session: Session
    caller: Caller
    dataset_id: int | None
    tombstones: Tombstones
    replace: bool
    gains: Counter[str] = field(default_factory=Counter)
    known: int = 0
    left_out: int = 0
    replaced: dict[int, Row] = field(default_factory=dict)
    """The number of each record that is corrected, and the row that corrects it."""
    namesakes: Counter[str] = field(default_factory=Counter)
    """For other sources, how many of the new records have an id that they use too."""
    _seen: dict[tuple[str, bytes], bytes] = field(default_factory=dict)

    def sift(self, arrival: Arrival) -> NDArray[np.bool_]:
        rows = rows_of(arrival)
        holders: dict[bytes, dict[str, tuple[int, bytes]]] = {}
        query = select(Record.id, Source.name, Record.number, Record.content).join(Source)
        query = query.where(self.caller.cleared(col(Source.label)))
        for record, source, number, content in self.session.exec(
            query.where(
                Record.dataset_id == self.dataset_id, col(Record.id).in_({row.id for row in rows})
            )
        ):
            holders.setdefault(record, {})[source] = number, content
        return np.array([self._admit(row, holders.get(row.id, {})) for row in rows])

    def _admit(self, row: Row, holders: dict[str, tuple[int, bytes]]) -> bool:
        if self.tombstones.cover(row.source, row.id, row.subject):
            self.left_out += 1
            return False

        earlier = self._seen.get((row.source, row.id))
        if earlier not in (None, row.content):
            raise DataError(
                f"{row.where}: an earlier row of this upload has the same id and other content. "
                "Give each record an id of its own; if the column names a person, it is a "
                "--subject-column."
            )
        self._seen[row.source, row.id] = row.content
        number, content = holders.get(row.source, (None, earlier))
        if earlier or content == row.content:
            self.known += 1
            return False

        if number is None:
            self.namesakes.update(holders.keys())
        elif self.replace:
            self.replaced[number] = row
        else:
            raise DataError(
                f'{row.where}: source "{row.source}" has a record with this id and other content. '
                "To correct that record, add the file with --replace."
            )
        self.gains[row.source] += 1
        return True
