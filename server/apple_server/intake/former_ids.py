"""The ids that rows had before their schema gained a column.

With no id column a record's id follows from its content, so the same row gets another once a column
that was ignored is read. Its record and its tombstone still bear the id that it had.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import pyarrow as pa

from apple.data import rows as fields
from apple.data.identity import ContentIds, digests_without
from apple.data.schema import Schema
from apple_server.intake.arrivals import Arrivals
from apple_server.intake.sifting import Row, rows_of
from apple_server.storage.spool import Spool
from apple_server.storage.store import Store
from apple_server.tasks.arrow import read_table
from apple_server.tasks.intake import Arrival


def former_arrivals(
    store: Store, dataset: str, schemas: Sequence[Schema], arrivals: Arrivals, spool: Spool
) -> list[Arrivals]:
    """The arrivals once more for each earlier set of columns, under the ids of that time.

    It reads and hashes every row, so call it before the write lock is taken.
    """
    if not schemas or schemas[-1].id_column:
        return []
    columns = [frozenset(map(fields.feature, schema.columns)) for schema in reversed(schemas)]
    readings = []
    for lacking in dict.fromkeys(columns[0] - then for then in columns if then != columns[0]):
        readings.append(reading := Arrivals(spool))
        for arrival in _as_then(store, dataset, lacking, arrivals):
            reading.append(arrival)
    return readings


def _as_then(
    store: Store, dataset: str, lacking: frozenset[str], arrivals: Iterable[Arrival]
) -> Iterator[Arrival]:
    keyed, content_ids, last = store.pseudonyms, ContentIds(), None
    for arrival in arrivals:
        table, rows = read_table(store.blobs, arrival.blob), rows_of(arrival)
        sources, then = [row.source for row in rows], digests_without(table, lacking)
        befores = zip([last, *rows], rows, strict=False)
        starts = [at for at, pair in enumerate(befores) if _starts_a_file(*pair)]
        texts: list[str] = []
        for part, (start, end) in enumerate(pairwise([0, *starts, len(rows)])):
            if part:
                content_ids = ContentIds()  # duplicates are numbered within their file
            texts += content_ids.of(sources[start:end], then[start:end])
        last = rows[-1]
        records = zip(sources, texts, table[fields.DIGEST].to_pylist(), strict=True)
        yield _with_pseudonyms(
            arrival,
            id=[keyed.of("record", text) for text in texts],
            content=[keyed.content(dataset, *record) for record in records],
        )


def _starts_a_file(before: Row | None, row: Row) -> bool:
    return before is not None and (row.file != before.file or row.line <= before.line)


def _with_pseudonyms(arrival: Arrival, **columns: list[bytes]) -> Arrival:
    index = arrival.index.drop_columns(list(columns))
    for name, values in columns.items():
        index = index.append_column(name, pa.array(values, arrival.index[name].type))
    return replace(arrival, index=index)
