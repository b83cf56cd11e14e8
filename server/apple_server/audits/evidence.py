"""Choosing the records that an audit reads."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, select

from apple.federation.cohorts import is_cohort
from apple.streams import Stream
from apple_server.audits.tables import Planting
from apple_server.caller import OWNER
from apple_server.errors import ConflictError
from apple_server.jobs.lease import Lease
from apple_server.models.scoring import evaluation_set
from apple_server.storage.members import Members, less, members_of, union
from apple_server.storage.tables import Record, Stage
from apple_server.tasks.auditing import Choice

_PLANTED = select(Record.number).where(
    Record.dataset_id == bindparam("dataset"),
    col(Record.number).between(Planting.first, Planting.last),
)
_IS_EMPTIED = col(Planting.dataset_id) == bindparam("dataset"), ~_PLANTED.exists()
_EMPTIED = select(Planting).where(*_IS_EMPTIED)


def require_own_rows(stages: Iterable[Stage]) -> None:
    """A verdict on the registry's own records would pass for one on those of the sites."""
    if any(is_cohort(stage.shard) for stage in stages):
        raise ConflictError(
            "Sites have trained this version, and an audit needs its rows at the registry. "
            "`apple verify` checks it without them."
        )


def choose(session: Session, dataset_id: int, seen: Members, most: int) -> Choice:
    """`seen` are records that the model was trained on. A canary is like no non-member."""
    planted: dict[str, list[Members]] = defaultdict(list)
    for run in session.exec(select(Planting).where(Planting.dataset_id == dataset_id)):
        if len(own := seen[(run.first <= seen) & (seen <= run.last)]):
            planted[run.format].append(own)
    canaries = {format: union(runs) for format, runs in planted.items()}
    ordinary = less(seen, union(canaries.values()))
    non_members = _some(members_of(evaluation_set(session, OWNER, dataset_id)), most)
    if not (len(ordinary) and len(non_members)):
        return Choice(canaries=canaries)
    members = _some(ordinary, most)
    return Choice(members, non_members, less(ordinary, members), canaries)


def clear_plantings(lease: Lease) -> None:
    """A format goes with the last of its canaries. Most forgets are spared the write."""
    own = {"dataset": lease.job.dataset_id}
    with lease.store.db.read() as session:
        if not session.exec(_EMPTIED, params=own).first():
            return
    with lease.commit() as (session, _):
        session.connection().execute(delete(Planting).where(*_IS_EMPTIED), own)


def _some(records: Members, most: int) -> Members:
    if len(records) <= most:
        return records
    return union([records[Stream("audit").permutations(len(records), 1)[0, :most]]])
