"""The walk downstream from records. It knows slices and edges, and no kind of model."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import Session, col, or_, select, update

from apple.graph.plan import key_without
from apple.stash import Stash
from apple_server.storage.database import among, among_given
from apple_server.storage.members import (
    Members,
    less,
    members_of,
    overlap,
    pack,
    union,
    unpack,
    within,
)
from apple_server.storage.store import Store
from apple_server.storage.tables import (
    UNTAINTED,
    Alias,
    Slice,
    Stage,
    StageParent,
    State,
    Version,
    VersionStage,
)


def _walk() -> Any:
    """Each stage that descends from one of the `roots`, with that root and its state."""
    start: Any = select(col(Stage.slice_id).label("root"), Stage.id)
    walk = start.where(among_given(col(Stage.slice_id), "roots")).cte(recursive=True)
    step = select(walk.c.root, StageParent.stage_id).where(walk.c.id == StageParent.parent_id)
    walk = walk.union(step)
    return select(walk.c.root, Stage.id, Stage.state).where(walk.c.id == Stage.id)


_UNPACKED: Stash[Members] = Stash(16 << 20)
_ENTRY_BYTES = 1024
_WALK = _walk()
_IS_ALIASED = col(Version.id).in_(select(Alias.version_id))
_AWAITING = select(Version.id).where(_IS_ALIASED, col(Version.revoked_at).is_not(None))
_THEIR_SLICES = (
    select(Stage.slice_id).join(VersionStage).where(col(VersionStage.version_id).in_(_AWAITING))
)
_SLICES = select(Slice.id, Slice.members).where(Slice.dataset_id == bindparam("dataset"))
_SLICES_IN_USE = _SLICES.where(
    or_(Slice.state != State.DESTROYED, col(Slice.id).in_(_THEIR_SLICES))
)
_HOLDERS = (
    select(VersionStage.stage_id, Version)
    .join(Version)
    .where(among_given(col(VersionStage.stage_id), "stages"))
)
_HOLDERS_IN_USE = _HOLDERS.where(or_(col(Version.revoked_at).is_(None), _IS_ALIASED))
_STANDING = select(Slice.id, Slice.key, Slice.departed).where(
    Slice.state != State.DESTROYED, among_given(col(Slice.id), "roots")
)
_TAINT_STAGES = (
    update(Stage)
    .where(among_given(col(Stage.id), "stages"), col(Stage.state).in_(UNTAINTED))
    .values(state=State.TAINTED)
)
_TAINT_SLICE = update(Slice).where(col(Slice.id) == bindparam("root")).values(state=State.TAINTED)


@dataclass(frozen=True)
class Root:
    """A slice, and all that depends on it."""

    members: Members
    stages: dict[int, str]
    """Each with its state."""
    versions: dict[int, Version]


@dataclass(frozen=True)
class Downstream:
    roots: dict[int, Root]

    @property
    def stages(self) -> dict[int, str]:
        return {
            stage: state for root in self.roots.values() for stage, state in root.stages.items()
        }

    @property
    def standing(self) -> int:
        """How many of the stages are yet to be destroyed."""
        return sum(state != State.DESTROYED for state in self.stages.values())

    @property
    def versions(self) -> list[Version]:
        found = {key: one for root in self.roots.values() for key, one in root.versions.items()}
        return [found[key] for key in sorted(found)]

    def of(self, records: Members) -> "Downstream":
        """The part that depends on some of its records."""
        return Downstream(
            {k: root for k, root in self.roots.items() if overlap(root.members, records)}
        )


def downstream(
    session: Session, dataset_id: int, records: Members, ever: bool = False
) -> Downstream:
    """What is still in use: ready versions, and revoked ones that an alias holds for now.

    With `ever`, also all that was destroyed or revoked before. Its downloads are still out there.
    """
    candidates = session.exec(_SLICES if ever else _SLICES_IN_USE, params={"dataset": dataset_id})
    roots = {
        root: Root(members, {}, {})
        for root, packed in candidates
        if overlap(members := _members(packed), records)
    }

    reached: dict[int, list[Root]] = defaultdict(list)
    for root, stage, state in session.exec(_WALK, params={"roots": list(roots)}):
        roots[root].stages[stage] = state
        reached[stage].append(roots[root])

    holders = _HOLDERS if ever else _HOLDERS_IN_USE
    for stage, version in session.exec(holders, params={"stages": list(reached)}):
        for holder in reached[stage]:
            holder.versions[version.id] = version
    return Downstream(roots)


def _members(packed: bytes) -> Members:
    """Each forget looks into every slice in use, and nearly all are as the last one found them.

    They are counters, and say nothing, so no recall needs to know of these copies.
    """

    def load() -> Members:
        members = unpack(packed)
        members.flags.writeable = False
        return members

    entry = len(packed) + _ENTRY_BYTES
    return _UNPACKED.fetch(("slice", packed), load, lambda members: entry + members.nbytes)


def taint(session: Session, found: Downstream, records: dict[int, bytes]) -> None:
    """From this commit on, nothing reads them but the job that destroys them.

    `records` are those that depart, each with its pseudonym.
    """
    session.flush()
    session.connection().execute(_TAINT_STAGES, {"stages": list(found.stages)})
    numbers, changes = members_of(records), []
    for root, key, before in session.exec(_STANDING, params={"roots": list(found.roots)}):
        assert key
        own = less(numbers[within(numbers, found.roots[root].members)], unpack(before))
        rest = key_without(key, map(records.__getitem__, own.tolist()))
        departed = pack(union([unpack(before), own]))
        changes.append({"root": root, "key": rest, "departed": departed})
    if changes:
        session.connection().execute(_TAINT_SLICE, changes)


def doom_tainted(
    store: Store, session: Session, dataset_id: int, spared: Collection[int] = ()
) -> None:
    """Empties their rows, and leaves their blobs to the next purge. `spared` are stages."""

    def doom(table: type[Slice | Stage], blobs: list[str], derived: list[str], *only: Any) -> None:
        own = col(table.dataset_id) == dataset_id, col(table.state) == State.TAINTED, *only
        for blob in blobs:
            store.doom(session, session.exec(select(getattr(table, blob)).where(*own)))
        emptied = dict.fromkeys(["key", *blobs, *derived])
        session.exec(update(table).where(*own).values(state=State.DESTROYED, **emptied))

    doom(Slice, ["blob_id"], [])
    figures = ["digest", "started_from", "loss", "summary"]
    doom(Stage, ["blob_id", "sums_id"], figures, ~among(col(Stage.id), spared))
