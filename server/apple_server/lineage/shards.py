"""The shards of the lineage, and how many records each source gave to each.

There can be an edge for every pair of the two, so this reads columns and counts in arrays.
"""

from collections.abc import Collection, Iterator
from itertools import groupby
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import String, cast, func, select
from sqlmodel import Session, col

from apple.api.lineage import Node
from apple.federation.cohorts import is_cohort, shard_name
from apple_server.caller import Caller
from apple_server.storage.database import among
from apple_server.storage.members import union, unpack
from apple_server.storage.tables import (
    UNTAINTED,
    Dataset,
    Record,
    Slice,
    Source,
    Stage,
    VersionStage,
)

FORGOTTEN = 0
"""In place of the source of a record that is gone, or that the caller may not see."""


class Feed(TypedDict):
    """An `Edge`. To make each a model would take longer than all the rest."""

    start: str
    end: str
    records: int


class Link(NamedTuple):
    """What the lineage needs of a stage."""

    id: int
    label: str
    shard: int
    seen: int
    state: str
    slice_id: int | None


Chain = list[Link]


def chains_of(session: Session, caller: Caller, version_id: int) -> Iterator[Chain]:
    query = select(*(getattr(Stage, name) for name in Link._fields)).join(VersionStage)
    query = query.where(col(VersionStage.version_id) == version_id)
    order = col(Stage.label), col(Stage.shard), col(Stage.position)
    links = map(Link._make, session.connection().execute(query.order_by(*order)).all())
    for (label, _), own in groupby(links, lambda link: (link.label, link.shard)):
        if caller.sees(label):
            yield list(own)


def shard_node(dataset: Dataset, chain: Chain) -> Node:
    head = chain[-1]
    return Node(
        id=f"shard:{head.id}",
        kind="shard",
        name=shard_name(head.label, head.shard),
        dataset=dataset.name,
        label=head.label,
        records=head.seen,
        revoked=head.state not in UNTAINTED,
        site=is_cohort(head.shard),
        stages=[link.id for link in chain],
        intact=sum(link.state in UNTAINTED for link in chain),
    )


def feeds(
    session: Session, caller: Caller, dataset: Dataset, chains: Collection[Chain]
) -> list[Feed]:
    if not chains:
        return []
    sources = _source_of_each_record(session, caller, dataset)
    read = among(col(Slice.id), {link.slice_id for own in chains for link in own if link.slice_id})
    slices = session.connection().execute(select(col(Slice.id), col(Slice.members)).where(read))
    packed = {row.id: row.members for row in slices}
    edges: list[Feed] = []
    for chain in chains:
        members = union(unpack(packed[link.slice_id]) for link in chain if link.slice_id)
        found, counts = np.unique(sources[members], return_counts=True)
        end = f"shard:{chain[-1].id}"
        edges += [
            {"start": f"source:{source}", "end": end, "records": records}
            for source, records in zip(found.tolist(), counts.tolist(), strict=True)
            if source != FORGOTTEN
        ]
    return edges


def _source_of_each_record(session: Session, caller: Caller, dataset: Dataset) -> NDArray[np.int64]:
    numbers = func.aggregate_strings(cast(Record.number, String), ",")
    index = select(col(Record.source_id), numbers).join(Source).group_by(col(Record.source_id))
    index = index.where(col(Source.dataset_id) == dataset.id, caller.cleared(col(Source.label)))
    sources = np.full(dataset.next_record, FORGOTTEN, np.int64)
    for source, own in session.connection().execute(index):
        sources[np.fromstring(own, np.int64, sep=",")] = source
    return sources
