"""Matching a plan against the stages that exist."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from apple.federation.cohorts import is_cohort
from apple.graph.plan import Chain, Stage
from apple_server.storage import tables
from apple_server.storage.database import batches, columns_of
from apple_server.storage.tables import UNTAINTED, State, VersionStage


class Found(NamedTuple):
    """What a build needs of a stored stage. A session takes three times as long to load one."""

    id: int
    dataset_id: int
    job_id: int
    state: str
    key: bytes | None
    label: str
    shard: int
    seen: int
    blob_id: str | None
    digest: str | None
    started_from: str | None
    device: str
    fingerprint: str
    seconds: float


class Outline(NamedTuple):
    """What a prediction needs of a stage."""

    id: int
    label: str
    shard: int
    state: str
    digest: str | None
    blob_id: str | None


Stored = tables.Stage | Found
Row = TypeVar("Row", bound=Stored | Outline)

_OWN = select(VersionStage.stage_id).where(VersionStage.version_id == bindparam("version"))
_KEYED = select(*columns_of(tables.Stage, Found._fields)).where(
    col(tables.Stage.key).in_(bindparam("keys", expanding=True))
)
_STAGES = (
    select(tables.Stage)
    .join(VersionStage)
    .where(VersionStage.version_id == bindparam("version"))
    .order_by(col(tables.Stage.label), col(tables.Stage.shard), col(tables.Stage.position))
)
_OUTLINES = _STAGES.with_only_columns(*columns_of(tables.Stage, Outline._fields))


@dataclass
class Progress:
    """A chain, and the stored stages that it starts with."""

    chain: Chain
    stored: list[Stored]

    @property
    def missing(self) -> Sequence[Stage]:
        return self.chain[len(self.stored) :]

    @property
    def head(self) -> Stored | None:
        return self.stored[-1] if self.stored else None


def match(
    session: Session,
    chains: Sequence[Chain],
    kin: int | None,
    usable: Callable[[Found], bool] = lambda _: True,
) -> list[Progress]:
    """Where a key was built twice, the stage of version `kin` wins: its shards keep their bits."""
    candidates: dict[tuple[bytes | None, str | None], list[Found]] = defaultdict(list)
    for keys in batches([stage.key for chain in chains for stage in chain]):
        for found in map(Found._make, session.connection().execute(_KEYED, {"keys": keys}).all()):
            if found.state in UNTAINTED and usable(found):
                candidates[found.key, found.started_from].append(found)
    has_choice = any(len(fitting) > 1 for fitting in candidates.values())
    own = set(session.exec(_OWN, params={"version": kin}) if has_choice else ())

    progress = [Progress(chain, []) for chain in chains]
    for shard in progress:
        for stage in shard.chain:
            fitting = candidates.get((stage.key, shard.head.digest if shard.head else None))
            if not fitting:
                break
            shard.stored.append(max(fitting, key=lambda found: (found.id in own, found.id)))
    return progress


def stages_of(session: Session, version_id: int) -> Sequence[tables.Stage]:
    """Chain by chain."""
    return session.exec(_STAGES, params={"version": version_id}).all()


def outlines_of(session: Session, version_id: int) -> list[Outline]:
    """`stages_of` in a fifth of the time."""
    rows = session.connection().execute(_OUTLINES, {"version": version_id})
    return list(map(Outline._make, rows.all()))


def heads(
    stages: Sequence[Row], by_source: bool, states: Collection[str] = (State.CLEAN,)
) -> list[Row]:
    """Each shard's last clean stage, in an order that the twin shares."""
    last = {(stage.label, stage.shard): stage for stage in stages if stage.state in states}

    def order(stage: Row) -> tuple[str, bool, int, str | None]:
        # The shards of sources and sites are numbered by arrival, which the twin does not share.
        remote = is_cohort(stage.shard)
        return stage.label, remote, 0 if by_source or remote else stage.shard, stage.digest

    return sorted(last.values(), key=order)


def is_withheld(stages: Sequence[Row]) -> bool:
    return any(stage.state == State.WITHHELD for stage in stages)
