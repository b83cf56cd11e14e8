"""The ids that rows had before their schema gained a column.

With no id column a record's id follows from its content, so the same row gets another once a column
that was ignored is read. Its record and its tombstone still bear the id that it had.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise

from apple.data import rows as fields
from apple.data.identity import ContentIds, digests_without
from apple.data.schema import Schema
from apple_server.intake.sifting import Row, rows_of
from apple_server.storage.store import Store
from apple_server.tasks.arrow import read_table
from apple_server.tasks.intake import Arrival


def former_rows(
    store: Store, dataset: str, schemas: Sequence[Schema], arrivals: Iterable[Arrival]
) -> Iterator[list[list[Row]]]:
    """For each arrival and each earlier set of columns, its rows under the ids of that time."""
    if not schemas or schemas[-1].id_column:
        return ([] for _ in count())
    columns = [frozenset(map(fields.feature, schema.columns)) for schema in reversed(schemas)]
    gained = dict.fromkeys(columns[0] - then for then in columns if then != columns[0])
    readings = [_as_then(store, dataset, lacking, arrivals) for lacking in gained]
    return ([next(reading) for reading in readings] for _ in count())


def _as_then(
    store: Store, dataset: str, lacking: frozenset[str], arrivals: Iterable[Arrival]
) -> Iterator[list[Row]]:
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
        yield [
            row._replace(
                id=keyed.of("record", text), content=keyed.content(dataset, row.source, text, now)
            )
            for row, text, now in zip(rows, texts, table[fields.DIGEST].to_pylist(), strict=True)
        ]


def _starts_a_file(before: Row | None, row: Row) -> bool:
    return before is not None and (row.file != before.file or row.line <= before.line)
