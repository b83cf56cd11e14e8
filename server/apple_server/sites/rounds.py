"""How far the training that a site last took part in has come."""

from typing import Any

from sqlmodel import Session, col, func, select

from apple_server.storage.members import members_of, overlap, unpack
from apple_server.storage.tables import Record, Slice, Source, Stage, StageParent

ROUND = "round"


def last_round(session: Session, source: Source) -> int | None:
    """Only a cohort's first round names its records. The others descend from it."""
    theirs = members_of(session.exec(select(Record.number).filter_by(source_id=source.id)))
    firsts = select(Stage.id, Slice.members).join(Slice)
    firsts = firsts.where(Stage.dataset_id == source.dataset_id, Stage.kind == ROUND)
    for first, members in session.exec(firsts.order_by(col(Stage.id).desc())).all():
        if overlap(unpack(members), theirs):
            start: Any = select(Stage.id).where(Stage.id == first)
            walk = start.cte(recursive=True)
            walk = walk.union(
                select(StageParent.stage_id).where(walk.c.id == StageParent.parent_id)
            )
            rounds = select(func.max(Stage.position)).where(walk.c.id == Stage.id)
            return session.exec(rounds.where(Stage.kind == ROUND)).one()
    return None
