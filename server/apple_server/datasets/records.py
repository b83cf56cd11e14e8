"""Finding records by their pseudonyms, and reading them from their blocks."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy import bindparam
from sqlmodel import Session, and_, col, or_, select

from apple.api import datasets as api
from apple.data import rows as fields
from apple.data.schema import Schema
from apple_server.caller import Caller
from apple_server.storage.database import among, among_given
from apple_server.storage.members import Members, members_of, overlap, unpack
from apple_server.storage.store import Store
from apple_server.storage.tables import Block, Record, Source
from apple_server.tasks.arrow import Rows, conform

_CONTENTS = select(Record.number, Record.content).where(
    Record.dataset_id == bindparam("dataset"), among_given(col(Record.number), "numbers")
)
_LABELLED_CONTENTS = _CONTENTS.join(Source).where(Source.label == bindparam("label"))
_WITH_IDS = select(Record.number).where(
    Record.dataset_id == bindparam("dataset"), col(Record.id).in_(bindparam("ids", expanding=True))
)
_SPANNING = select(Block.id, Block.first, Block.last).where(
    Block.dataset_id == bindparam("dataset"),
    col(Block.first) <= bindparam("highest"),
    col(Block.last) >= bindparam("lowest"),
)
_BLOCKS = select(Block).where(among_given(col(Block.id), "ids")).order_by(col(Block.first))


def training_records(session: Session, dataset_id: int) -> Members:
    sources = select(Source.id).where(Source.dataset_id == dataset_id, ~col(Source.evaluation))
    numbers = select(Record.number).where(col(Record.source_id).in_(sources))
    return members_of(session.connection().execute(numbers).scalars())  # a session loads all rows


def remaining(session: Session, dataset_id: int, members: Members) -> Members:
    """Those of the members that have not been forgotten."""
    numbers = select(Record.number).where(Record.dataset_id == dataset_id)
    return members_of(session.exec(numbers.where(among(col(Record.number), members.tolist()))))


def contents_of(
    session: Session, dataset_id: int, members: Members, label: str | None = None
) -> dict[int, bytes]:
    """The pseudonym of each that remains. With a label, only of those whose source has it."""
    query = _CONTENTS if label is None else _LABELLED_CONTENTS
    given = {"dataset": dataset_id, "numbers": members.tolist(), "label": label}
    return dict(session.exec(query, params=given).all())


def numbers_with_ids(
    session: Session, dataset_id: int | None, ids: Collection[bytes], limit: int | None = None
) -> list[int]:
    """Asked for a column that the index of ids lacks, SQLite would read every record."""
    query = _WITH_IDS if limit is None else _WITH_IDS.limit(limit)
    return list(session.exec(query, params={"dataset": dataset_id, "ids": list(ids)}))


def blocks_holding(session: Session, dataset_id: int, members: Members) -> list[Block]:
    """In the order of their records."""
    if not len(members):
        return []
    span = {"dataset": dataset_id, "lowest": int(members[0]), "highest": int(members[-1])}
    spanning = session.exec(_SPANNING, params=span)
    ids, firsts, lasts = np.array([*map(tuple, spanning)], np.int64).reshape(-1, 3).T
    hit = ids[members.searchsorted(firsts) < members.searchsorted(lasts, "right")].tolist()
    blocks = session.exec(_BLOCKS, params={"ids": hit})
    return [block for block in blocks if overlap(unpack(block.members), members)]


def rows_holding(store: Store, session: Session, dataset_id: int, members: Members) -> list[Rows]:
    return [
        Rows(store.sealed(block.blob_id), unpack(block.members))
        for block in blocks_holding(session, dataset_id, members)
    ]


def search(store: Store, caller: Caller, dataset_id: int, wanted: api.RecordSearch) -> Any:
    """A query for the numbers of the matching records."""
    query = select(Record.number).join(Source).where(Record.dataset_id == dataset_id)
    query = query.where(caller.cleared(col(Source.label)), ~col(Source.federated))
    if wanted.source is not None:
        query = query.where(Source.name == wanted.source)
    if wanted.subject is not None:
        query = query.where(Record.subject == store.pseudonyms.of("subject", wanted.subject))
    if wanted.record is not None:
        text, keyed = wanted.record, partial(store.pseudonyms.of, "record")
        in_a_source = [
            and_(Source.name == text[:at], Record.id == keyed(text[at + 1 :]))
            for at, character in enumerate(text)
            if character == "/"
        ]
        query = query.where(or_(Record.id == keyed(text), *in_a_source))
    return query


def read_records(
    store: Store, session: Session, dataset_id: int, schema: Schema, numbers: Sequence[int]
) -> Iterator[api.Record]:
    members = members_of(numbers)
    for block in rows_holding(store, session, dataset_id, members):
        table, _ = block.read(store.blobs, members)
        for row in conform(table, schema).to_pylist():
            cells = {column.name: row[fields.feature(column)] for column in schema.columns}
            if schema.text_column:
                cells[schema.text_column] = row[fields.TEXT]
            yield api.Record(
                key=f"{row[fields.SOURCE]}/{row[fields.ID]}",
                source=row[fields.SOURCE],
                id=row[fields.ID],
                subject=row[fields.SUBJECT],
                target=row[fields.TARGET],
                features={
                    name: cell.isoformat() if isinstance(cell, datetime) else cell
                    for name, cell in cells.items()
                },
            )
