"""Which records a version was trained on, and where they came from."""

from collections.abc import Iterable

from sqlmodel import Session, col, func, select

from apple.api.catalog import Share
from apple_server.caller import Caller
from apple_server.graph.stages import stages_of
from apple_server.storage.database import among
from apple_server.storage.members import Members, union, unpack
from apple_server.storage.tables import Record, Slice, Source, Stage, Version


def cleared_stages(session: Session, caller: Caller, version: Version) -> list[Stage]:
    return [stage for stage in stages_of(session, version.id) if caller.sees(stage.label)]


def records_of(session: Session, stages: Iterable[Stage]) -> Members:
    own = among(col(Slice.id), [stage.slice_id for stage in stages if stage.slice_id])
    return union(map(unpack, session.exec(select(Slice.members).where(own))))


def by_source(session: Session, caller: Caller, dataset_id: int, records: Members) -> list[Share]:
    """An erased record has left the index, so nothing tells which source it came from."""
    query = (
        select(Source.name, Source.label, func.count())
        .join(Record)
        .where(Record.dataset_id == dataset_id, among(col(Record.number), records.tolist()))
        .where(caller.cleared(col(Source.label)))
        .group_by(col(Source.id))
    )
    counts = sorted(session.exec(query))
    shares = [Share(source=name, label=label, records=n) for name, label, n in counts]
    if rest := len(records) - sum(share.records for share in shares):
        shares.append(Share(source=None, label=None, records=rest))
    return shares
