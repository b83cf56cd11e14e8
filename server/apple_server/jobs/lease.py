"""A running job's hold on its row. Every commit of the job goes through it."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from sqlalchemy import bindparam
from sqlmodel import Session, select

from apple_server.fleet.line import Line
from apple_server.storage.store import Store
from apple_server.storage.tables import Dataset, Job, now
from apple_server.workers.crew import Crew
from apple_server.workers.pool import Pool, Task, Value

CHECK_SECONDS = 0.1

_HELD = select(Job, Dataset.erasures).join(Dataset).where(Job.id == bindparam("job"))


class LeaseEndedError(Exception):
    """The job was cancelled or taken over, a forget has arrived, or the process is stopping."""


class WaitingError(Exception):
    """The job has done what it can until these sites are back."""

    def __init__(self, sites: list[int]) -> None:
        self.sites = sites


@dataclass
class Lease:
    store: Store
    crew: Crew
    line: Line
    job: Job
    """As it was when it was claimed."""
    token: str
    erasures: int
    """The dataset's count at that time."""
    stopping: threading.Event
    spendings: list[float] = field(default_factory=list)
    """The CPU-seconds of each task so far."""
    _spared: Callable[[Session], bool] = lambda _: False
    _checked: float = field(default_factory=time.monotonic)
    _lane: str | None = None

    @property
    def urgent(self) -> bool:
        return self.job.kind == "erase"

    @property
    def lane(self) -> str | None:
        return self._lane or ("erasures" if self.urgent else None)

    def in_lane(self, lane: str) -> "Lease":
        return replace(self, _lane=lane)

    def despite_forgets(self, spared: Callable[[Session], bool]) -> "Lease":
        """The same hold, which a later forget does not end while it has spared the work at hand."""
        return replace(self, _spared=spared)

    @property
    def heedless(self) -> "Lease":
        """For work that no forget can make wrong."""
        return self.despite_forgets(lambda _: True)

    @contextmanager
    def commit(self) -> Iterator[tuple[Session, Job]]:
        """A transaction that only happens if no forget has come since the job read its inputs."""
        with self.store.db.write() as session:
            yield session, self._confirm(session)

    @contextmanager
    def finish(self) -> Iterator[tuple[Session, Job]]:
        """The last commit: what it publishes and the job's end are seen together."""
        with self.commit() as (session, job):
            yield session, job
            job.status, job.error, job.finished_at = "done", None, now()
            job.waits_for = None
            job.cpu_seconds += sum(self.spendings)

    def run(self, pool: Pool, tasks: Iterable[Task[Value]]) -> Iterator[Value]:
        return pool.run(tasks, self)

    def check(self) -> None:
        if time.monotonic() - self._checked > CHECK_SECONDS:
            self.confirm()

    def confirm(self) -> None:
        self._checked = time.monotonic()
        with self.store.db.read() as session:
            self._confirm(session)

    def is_overtaken(self, session: Session) -> bool:
        """Whether a forget has come since the job was claimed."""
        return session.get_one(Dataset, self.job.dataset_id).erasures != self.erasures

    def spent(self, cpu_seconds: float) -> None:
        self.spendings.append(cpu_seconds)

    def _confirm(self, session: Session) -> Job:
        job, erasures = session.exec(_HELD, params={"job": self.job.id}).one()
        if self.stopping.is_set() or (job.status, job.lease) != ("running", self.token):
            raise LeaseEndedError
        if erasures != self.erasures and not self._spared(session):
            raise LeaseEndedError
        return job
