"""The ids that rows had before their schema gained a column.

With no id column a record's id follows from its content, so the same row gets another once a column
that was ignored is read. Its record and its tombstone still bear the id that it had.
"""

from collections.abc import Iterator, Sequence

from apple.data import rows as fields
from apple.data.identity import ContentIds, digests_without
from apple.data.schema import Schema
from apple_server.intake.sifting import Row, rows_of
from apple_server.storage.store import Store
from apple_server.tasks.arrow import read_table
from apple_server.tasks.intake import Arrival


def former_rows(
    store: Store, dataset: str, schemas: Sequence[Schema], arrivals: Sequence[Arrival]
) -> list[list[list[Row]]]:
    """For each arrival and each earlier set of columns, its rows under the ids of that time."""
    if not schemas or schemas[-1].id_column:
        return [[] for _ in arrivals]
    columns = [frozenset(map(fields.feature, schema.columns)) for schema in reversed(schemas)]
    gained = dict.fromkeys(columns[0] - then for then in columns if then != columns[0])
    readings = [_as_then(store, dataset, lacking, arrivals) for lacking in gained]
    return [[next(reading) for reading in readings] for _ in arrivals]


def _as_then(
    store: Store, dataset: str, lacking: frozenset[str], arrivals: Sequence[Arrival]
) -> Iterator[list[Row]]:
    keyed, content_id, last = store.pseudonyms, ContentIds(), None
    for arrival in arrivals:
        table, rows = read_table(store.blobs, arrival.blob), []
        digests = digests_without(table, lacking), table[fields.DIGEST].to_pylist()
        for row, then, now in zip(rows_of(arrival), *digests, strict=True):
            if last and (row.file != last.file or row.line <= last.line):
                content_id = ContentIds()  # duplicates are numbered within their file
            text, last = content_id(row.source, then), row
            content = keyed.content(dataset, row.source, text, now)
            rows.append(row._replace(id=keyed.of("record", text), content=content))
        yield rows
