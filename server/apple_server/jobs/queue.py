"""Which job may run next. A dataset runs one at a time, and its erasure goes first."""

import os
import socket
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

from sqlmodel import Session, and_, col, or_, select

from apple_server.storage.tables import Job, now

RETRY_AFTER = timedelta(seconds=30)

_IS_UNFINISHED = or_(
    col(Job.status).in_(("queued", "running")), and_(Job.status == "failed", col(Job.owed))
)
_UNFINISHED = select(Job).where(_IS_UNFINISHED).order_by(col(Job.kind) != "erase", col(Job.id))
_OUTLINES = select(Job.id, Job.dataset_id).where(_IS_UNFINISHED)


def this_process() -> str:
    return f"{os.getpid()}@{_host()}"


@cache
def _host() -> str:
    """Where a pid means one process. Machines and containers can share a name, and not pids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{socket.gethostname()}/{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return socket.gethostname()


def unfinished(session: Session, own: Collection[int]) -> list[int]:
    """A quick look for the jobs of other datasets than `own`. Only those can be claimable."""
    jobs = session.connection().execute(_OUTLINES)
    return [job for job, dataset in jobs if dataset not in own]


def claimable(
    session: Session, own: Collection[int], since: datetime, takes: Callable[[Session, Job], bool]
) -> list[Job]:
    """At most one for each dataset. `own` are the datasets that the caller is working on.

    What has failed `since` the caller started rests a while. A restart tries it at once.
    """
    jobs = session.exec(_UNFINISHED).all()
    taken = {job.dataset_id for job in jobs if job.status == "running" and _held(job)}.union(own)
    chosen = []
    for job in jobs:
        if job.dataset_id not in taken and not _resting(job, since) and takes(session, job):
            taken.add(job.dataset_id)
            chosen.append(job)
    return chosen


def _resting(job: Job, since: datetime) -> bool:
    return job.finished_at is not None and job.finished_at > max(since, now() - RETRY_AFTER)


def _held(job: Job) -> bool:
    if job.lease_until is None or job.holder is None or job.lease_until < now():
        return False
    pid, host = job.holder.split("@", 1)
    return host != _host() or _alive(int(pid))


def _alive(pid: int) -> bool:
    """Saves waiting out the lease after a crash. A wrong no is safe: the lease changes hands."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        return True
    return True
