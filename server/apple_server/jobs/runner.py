"""Claims jobs and sees each to its end. The threads here coordinate; workers do the work."""

import gc
import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta

from sqlalchemy.exc import OperationalError
from sqlmodel import Session, col, update

from apple.errors import AppleError
from apple_server.errors import is_disk_full
from apple_server.fleet.line import Line
from apple_server.jobs.lease import Lease, LeaseEndedError, WaitingError
from apple_server.jobs.queue import RETRY_AFTER, claimable, this_process, unfinished
from apple_server.storage.blobs import new_writer
from apple_server.storage.store import Store
from apple_server.storage.tables import Dataset, Job, now
from apple_server.workers.crew import Crew
from apple_server.workers.pool import WorkerLostError

POLL_SECONDS = 0.25
"""For jobs that another process adds. This one's own commits wake it at once."""
BEHIND_ERASURES_SECONDS = 0.1
"""An erasure's own commits wake it too, and each look would hold the successor up."""
AT_ONCE = 8
TRIES = 3

log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self,
        store: Store,
        crew: Crew,
        line: Line,
        kinds: Mapping[str, Callable[[Lease], None]],
        lease_seconds: float,
    ) -> None:
        self._store, self._crew, self._kinds = store, crew, kinds
        self._line = line
        self._term = timedelta(seconds=lease_seconds)
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._active: dict[int, tuple[Lease, threading.Thread]] = {}
        self._started = self._renewed = now()
        self._newest = 0
        self._thread = threading.Thread(target=self._loop, name="runner", daemon=True)

    def start(self) -> None:
        self._store.db.before_commit = self._renew_in
        self._thread.start()

    def stop(self) -> None:
        """Puts unfinished jobs back, for the next start or another process."""
        self._stopping.set()
        self._store.db.changed.set()
        self._thread.join()
        for _, thread in list(self._active.values()):
            thread.join()

    def finish_erasures(self) -> None:
        """Returns when no erasure is left that this process could be working on."""
        while True:
            with self._lock, self._store.db.read() as session:
                jobs = self._claimable(session, ()) + [
                    lease.job for lease, _ in self._active.values()
                ]
            if not any(job.kind == "erase" for job in jobs):
                return
            time.sleep(0.02)

    def _loop(self) -> None:
        while not self._stopping.is_set():
            self._store.db.changed.clear()
            try:
                self._renew()
                self._claim()
            except Exception:
                log.exception("Jobs cannot be claimed for now.")
                self._stopping.wait(1)
            self._store.db.changed.wait(POLL_SECONDS)
            if any(lease.urgent for lease, _ in list(self._active.values())):
                self._store.precedence.give_way(BEHIND_ERASURES_SECONDS)

    def _renew(self) -> None:
        if self._to_renew():
            with self._store.db.write():
                pass

    def _renew_in(self, session: Session) -> None:
        """With any commit. After a long one, another process may get the next turn to write."""
        if tokens := self._to_renew():
            self._renewed = now()
            held = update(Job).where(col(Job.lease).in_(tokens), col(Job.status) == "running")
            session.exec(held.values(lease_until=now() + self._term))

    def _to_renew(self) -> list[str]:
        is_due = now() > self._renewed + self._term / 3
        return [lease.token for lease, _ in list(self._active.values())] if is_due else []

    def _claim(self) -> None:
        with self._lock:
            with self._store.db.read() as session:
                if not (newest := max(unfinished(session, self._active), default=0)):
                    return
                # A job that was never seen is nearly always free, and a forget waits for this.
                is_known, self._newest = newest <= self._newest, max(newest, self._newest)
                if is_known and not any(
                    map(self._has_room, self._claimable(session, self._active))
                ):
                    return
            with self._store.db.write() as session:
                claimed = []
                for job in filter(self._has_room, self._claimable(session, self._active)):
                    former, token = job.lease, new_writer()
                    job.status, job.finished_at = "running", None
                    job.lease, job.holder = token, this_process()
                    job.lease_until = now() + self._term
                    erasures = session.get_one(Dataset, job.dataset_id).erasures
                    means = self._store, self._crew, self._line
                    claimed.append((Lease(*means, job, token, erasures, self._stopping), former))
            for lease, former in claimed:
                thread = threading.Thread(target=self._see_through, args=(lease, former))
                self._active[lease.job.dataset_id] = lease, thread
                thread.start()

    def _claimable(self, session: Session, own: Collection[int]) -> list[Job]:
        return claimable(session, own, self._started, self._line.takes)

    def _has_room(self, job: Job) -> bool:
        return job.kind == "erase" or len(self._active) < AT_ONCE

    def _see_through(self, lease: Lease, former: str | None) -> None:
        try:
            if former:
                self._store.sweep(former)
            try:
                if lease.urgent:  # here, where the dataset's last job has stopped sending
                    self._line.cleanse(lease.job.dataset_id)
                self._kinds[lease.job.kind](lease)
            except Exception as error:
                self._release(lease, error)
            self._store.news.ring()
            self._store.purge()
            self._store.sweep(lease.token)
            gc.collect(1)  # now, rather than in the middle of the next forget
        except Exception:
            log.exception("Job %d could not be put away. Its lease will run out.", lease.job.id)
        finally:
            with self._lock:
                del self._active[lease.job.dataset_id]
            self._store.db.changed.set()

    def _release(self, lease: Lease, error: Exception) -> None:
        with self._store.db.write() as session:
            job = session.get_one(Job, lease.job.id)
            if (job.status, job.lease) != ("running", lease.token):
                return
            job.status, job.waits_for = "queued", None
            job.cpu_seconds += sum(lease.spendings)
            # What a forget pulls from under a job is no fault of the job's, whatever it raised.
            if lease.is_overtaken(session) or isinstance(error, LeaseEndedError):
                return
            if isinstance(error, WaitingError):
                job.waits_for, job.lease_until = error.sites, now() + RETRY_AFTER
                return
            job.failures += 1
            if not isinstance(error, WorkerLostError) or job.failures >= TRIES:
                job.status, job.error, job.finished_at = "failed", _explain(error), now()
                job.owed = job.kind == "erase" or is_disk_full(error)


def _explain(error: Exception) -> str:
    """The text is stored, so that of an unforeseen error, which could quote a record, is not."""
    match error:
        case AppleError():
            return str(error)
        case WorkerLostError():
            return f"A worker process died {TRIES} times. It may need more memory, or more shards."
        case OSError(strerror=str(cause)) | OperationalError(orig=cause):
            later = " The job goes on by itself once there is room." if is_disk_full(error) else ""
            return f"The registry's storage failed: {cause}.{later}"
    log.error("A job failed.", exc_info=error)
    return "The job failed on a fault in APPLE. The server's log has the details."
