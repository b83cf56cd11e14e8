"""Making admitted rows part of a dataset."""

from itertools import compress

import numpy as np
from numpy.typing import NDArray
from sqlmodel import Session

from apple_server.intake.sifting import rows_of
from apple_server.storage.database import insert_many
from apple_server.storage.members import members_of, pack
from apple_server.storage.store import Store
from apple_server.storage.tables import Block, Dataset, Record
from apple_server.tasks.arrow import read_table, seal_table
from apple_server.tasks.cutting import classes_in
from apple_server.tasks.intake import Arrival


def store_block(
    store: Store,
    session: Session,
    writer: str,
    dataset: Dataset,
    source_ids: dict[str, int],
    arrival: Arrival,
    kept: NDArray[np.bool_],
) -> None:
    blob, classes = arrival.blob, arrival.classes
    if not kept.all():  # a stored row that the index does not know could never be forgotten
        rows = read_table(store.blobs, blob).filter(kept)
        blob, classes = seal_table(store.blobs, rows, writer), classes_in(rows)
    store.keep(session, [blob])

    numbers = range(dataset.next_record, dataset.next_record + int(kept.sum()))
    dataset.next_record = numbers.stop
    block = Block(
        dataset_id=dataset.id,
        first=numbers[0],
        last=numbers[-1],
        members=pack(members_of(numbers)),
        classes=classes,
        blob_id=blob.id,
    )
    session.add(block)
    dataset_id = dataset.id
    index = [
        (dataset_id, number, source_ids[row.source], row.id, row.subject, row.content)
        for number, row in zip(numbers, compress(rows_of(arrival), kept), strict=True)
    ]
    insert_many(session, Record, index)
