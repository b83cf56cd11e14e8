"""Which rows of an upload are new. Adding is set union."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from apple.errors import DataError
from apple_server.erasures.tombstones import Tombstones
from apple_server.intake.arrivals import keys_of
from apple_server.intake.holders import Held, Holders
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
    holders: Holders
    tombstones: Tombstones
    repeated: set[int]
    """The keys of the rows that may occur again. Only those are remembered."""
    replace: bool
    gains: Counter[str] = field(default_factory=Counter)
    known: int = 0
    incomplete: int = 0
    """Of the known, those whose record lacks a value in a column that the schema gained since."""
    left_out: int = 0
    replaced: dict[int, Row] = field(default_factory=dict)
    """The number of each record that is corrected, and the row that corrects it."""
    namesakes: Counter[str] = field(default_factory=Counter)
    """For other sources, how many of the new records have an id that they use too."""
    _seen: dict[tuple[str, bytes], bytes] = field(default_factory=dict)

    def sift(self, arrival: Arrival, *as_then: Arrival) -> NDArray[np.bool_]:
        """`as_then` has its rows again for each set of ids that they once had."""
        rows, *former = map(rows_of, (arrival, *as_then))
        ids = ({row.id for row in named} for named in (rows, *former))
        holders = self.holders.of(ids, {row.source for row in rows})
        lines = zip(keys_of(arrival).tolist(), rows, *former, strict=True)
        return np.array([self._admit(key, row, others, holders) for key, row, *others in lines])

    def _admit(self, key: int, row: Row, former: Sequence[Row], holders: Held) -> bool:
        # A record that is held under its present id is not the one that bore a former id.
        selves = [row] if row.source in holders[row.id] else [row, *former]
        if any(self.tombstones.cover(one.source, one.id, one.subject) for one in selves):
            self.left_out += 1
            return False

        earlier = self._seen.get((row.source, row.id))
        if earlier not in (None, row.content):
            raise DataError(
                f"{row.where}: an earlier row of this upload has the same id and other content. "
                "Give each record an id of its own; if the column names a person, it is a "
                "--subject-column."
            )
        if key in self.repeated:
            self._seen[row.source, row.id] = row.content
        held = next((one for one in selves if row.source in holders[one.id]), row)
        number, content = holders[held.id].get(row.source, (None, earlier))
        if earlier or content == held.content:
            self.known += 1
            return False

        if number is None:
            self.namesakes.update({source for one in selves for source in holders[one.id]})
        elif self.replace:
            self.replaced[number] = held
        elif held is not row:
            self.known, self.incomplete = self.known + 1, self.incomplete + 1
            return False
        else:
            raise DataError(
                f'{row.where}: source "{row.source}" has a record with this id and other content. '
                "To correct that record, add the file with --replace."
            )
        self.gains[row.source] += 1
        return True
