"""A version's records, sorted into the slices of its shards."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from apple.data.schema import Schema
from apple.federation.cohorts import Gathering, is_cohort, shard_index
from apple.graph.plan import Shard, Slice, slice_key
from apple.recipe import Recipe
from apple_server.datasets.records import contents_of, rows_holding
from apple_server.graph.placing import Placing
from apple_server.jobs.lease import Lease
from apple_server.storage import tables
from apple_server.storage.database import among, columns_of
from apple_server.storage.members import Members, less, members_of, overlap, unpack, within
from apple_server.storage.tables import Record, Source, VersionStage
from apple_server.tasks.cutting import Placed, place

NOBODY = members_of(())


class Superset(NamedTuple):
    """A stored slice, as plain values. A session takes three times as long to load one."""

    id: int
    dataset_id: int
    state: str
    key: bytes | None
    records: int
    blob_id: str | None
    members: bytes
    departed: bytes


_INDEX = (
    select(Record.number, Record.content, Source.id, Source.label)
    .join(Source)
    .where(Record.dataset_id == bindparam("dataset"))
    .where(col(Record.number).between(bindparam("first"), bindparam("last")))
)
_SLICES = (
    select(tables.Stage.label, tables.Stage.shard, tables.Stage.position)
    .select_from(tables.Stage)
    .join(tables.Slice)
    .join(VersionStage)
    .where(VersionStage.version_id == bindparam("version"))
    .add_columns(*columns_of(tables.Slice, Superset._fields))
)


@dataclass(frozen=True)
class Holding:
    kept: Members | None
    """None for all those of the superset. Most slices of a successor are never looked into."""
    superset: Superset | None = None
    """A stored slice that holds these records, and perhaps forgotten ones."""

    @cached_property
    def members(self) -> Members:
        if self.kept is not None:
            return self.kept
        assert self.superset
        return unpack(self.superset.members)


Layout = dict[Slice, Holding]


@dataclass
class _Group:
    """A slice in the making. It keeps four bytes for each record."""

    key: bytes = b""
    numbers: "array[int]" = field(default_factory=partial(array, "I"))


Spot = tuple[str, int, float]
"""A label, a shard, and what orders its slices."""


def lay_out(lease: Lease, recipe: Recipe, schema: Schema, members: Members) -> Layout:
    """From the rows themselves. Records of a class that the schema lacks are left out."""
    store, dataset_id = lease.store, lease.job.dataset_id
    with store.db.read() as session:
        blocks = rows_holding(store, session, dataset_id, members)
        placing = Placing.of(session, store.pseudonyms, dataset_id, recipe)
        layout = _cohorts(session, dataset_id, recipe, placing, members)
    task = partial(place, store.blobs, blocks, members, recipe, schema)
    groups: dict[Spot, _Group] = defaultdict(_Group)
    for placed in lease.run(lease.crew.cutters, [task]):
        with store.db.read() as session:
            found = _by_spot(session, dataset_id, recipe, placing, placed)
        for spot, records in found.items():
            group = groups[spot]
            group.key = slice_key([group.key, *records.values()])
            group.numbers.extend(records)

    periods: dict[Shard, int] = defaultdict(int)
    for (label, number, order), group in sorted(groups.items()):
        # A period is kept as its rank: the date itself may be one that a forgotten row had.
        shard = Shard(label, number)
        position = periods[shard] if recipe.slice_by else int(order)
        periods[shard] += 1
        piece = Slice(shard, position, group.key, len(group.numbers))
        layout[piece] = Holding(members_of(group.numbers))
    return layout


def _by_spot(
    session: Session, dataset_id: int, recipe: Recipe, placing: Placing, placed: Placed
) -> dict[Spot, dict[int, bytes]]:
    """The records of one block, each with its pseudonym."""
    numbers, found = placed.members.tolist(), defaultdict[Spot, dict[int, bytes]](dict)
    hashed = zip(placed.shards.tolist(), placed.slices.tolist(), strict=True)
    places = dict(zip(numbers, hashed, strict=True))
    span = {"dataset": dataset_id, "first": numbers[0], "last": numbers[-1]}
    for number, content, source_id, label in session.connection().execute(_INDEX, span).all():
        if spot := places.get(number):
            own = placing.shards.get(source_id, source_id if recipe.shards == "each" else spot[0])
            found[label, own, placing.slices.get(source_id, spot[1])][number] = content
    return found


def _cohorts(
    session: Session, dataset_id: int, recipe: Recipe, placing: Placing, members: Members
) -> Layout:
    """A site's records stay together, so no row is needed to place them."""
    sites = select(Source).where(Source.dataset_id == dataset_id, col(Source.federated))
    cohorts: dict[Shard, list[dict[int, bytes]]] = defaultdict(list)
    for source in session.exec(sites).all():
        theirs = members_of(session.exec(select(Record.number).filter_by(source_id=source.id)))
        if records := contents_of(session, dataset_id, theirs[within(theirs, members)]):
            index = shard_index(recipe, source.name, source.id, source.id in placing.shards)
            cohorts[Shard(source.label, index)].append(records)
    layout: Layout = {}
    for shard, parts in cohorts.items():
        records = {number: digest for part in parts for number, digest in part.items()}
        piece = Gathering(shard, 0, slice_key(records.values()), len(records), len(parts))
        layout[piece] = Holding(members_of(records))
    return layout


def _sources_of(session: Session, dataset_id: int, members: Members) -> int:
    theirs = Record.dataset_id == dataset_id, among(col(Record.number), members.tolist())
    return len(session.exec(select(Record.source_id).where(*theirs).distinct()).all())


def inherit(session: Session, version_id: int, without: Members = NOBODY) -> Layout:
    """A version's own layout less the forgotten records, and less `without`. It reads no row."""
    layout: Layout = {}
    for shard, position, stored in slices_of(session, version_id):
        if stored.key and not (stored.departed or len(without) or is_cohort(shard.index)):
            layout[Slice(shard, position, stored.key, stored.records)] = Holding(None, stored)
            continue
        kept, key = less(unpack(stored.members), unpack(stored.departed)), stored.key
        if key is None or overlap(kept, without):
            # A destroyed slice hears of no later forget, so the index must say what remains.
            members = less(kept, without)
            records = contents_of(session, stored.dataset_id, members, shard.label)
            kept, key = members_of(records), slice_key(records.values())
        if not len(kept):
            continue
        piece = Slice(shard, position, key, len(kept))
        if is_cohort(shard.index):
            piece = Gathering(**vars(piece), sites=_sources_of(session, stored.dataset_id, kept))
        layout[piece] = Holding(kept, stored)
    return layout


def slices_of(session: Session, version_id: int) -> Iterator[tuple[Shard, int, Superset]]:
    rows = session.connection().execute(_SLICES, {"version": version_id})
    for label, index, position, *stored in rows.all():
        yield Shard(label, index), position, Superset._make(stored)
