"""The audit of an erasure: the erased records against each version, and against its successor.

Both are needed after they are destroyed, so the job first copies them under keys that are only in
its memory. Whatever ends the job ends the copies. No failure here keeps anything from destruction.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from sqlalchemy import bindparam
from sqlmodel import Session, select

from apple.api.audits import AuditOrder, Findings
from apple.errors import AppleError
from apple_server.audits.evidence import choose, clear_plantings, require_own_rows
from apple_server.audits.reports import INTERRUPTED, audited_versions
from apple_server.audits.tables import AuditedErasure
from apple_server.catalog.holdings import records_of
from apple_server.datasets.records import rows_holding
from apple_server.errors import ConflictError, StoreError
from apple_server.graph.stages import heads, stages_of
from apple_server.jobs.lease import Lease, LeaseEndedError
from apple_server.models.versions import numbered, recipe_and_schema
from apple_server.storage.blobs import Sealed
from apple_server.storage.members import Members, unpack, within
from apple_server.storage.tables import ErasureJob, Version
from apple_server.tasks.auditing import Evidence, copy_for_audit, examine

COPY_SECONDS = 10.0
"""The longest that destruction waits for all the copies."""
MEASURE_SECONDS = 300.0
"""For all the measurements before, and again for all those after."""
ORDER = AuditOrder(references=0)
"""No reference model, since nothing may be trained on the data any more."""

_ASKING = select(AuditedErasure, ErasureJob.members).where(
    AuditedErasure.erasure_id == ErasureJob.erasure_id, ErasureJob.job_id == bindparam("job")
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Case:
    erasure_id: int
    version: Version


@dataclass(frozen=True)
class Deadline:
    """Oversees tasks in a lane of their own, so that they keep no retraining waiting."""

    lease: Lease
    until: float
    stopped: threading.Event
    lane: str = "audits"

    def check(self) -> None:
        self.lease.check()
        if self.stopped.is_set():
            raise LeaseEndedError
        if time.monotonic() > self.until:
            raise ConflictError("The audit took too long, and the erasure went on without it.")

    def spent(self, cpu_seconds: float) -> None:
        self.lease.spent(cpu_seconds)


class Witness:
    def __init__(self, lease: Lease) -> None:
        self._lease, self._store = lease, lease.store
        self._aside, self._stopped = ThreadPoolExecutor(1), threading.Event()
        self._copies: list[tuple[Case, Evidence, list[Sealed]]] = []
        self._before: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._aside.shutdown()
        while self._copies:
            evidence, shards = self._copies.pop()[1:]
            self._discard([*shards, *(part.blob for part in evidence.parts)])

    def begin(self) -> None:
        """Before the destruction. It returns once it has its copies, and measures aside."""
        lease, deadline = self._lease, self._deadline(COPY_SECONDS)
        with self._store.db.read() as session:
            cases = list(self._cases(session))
        for case, erased in cases:
            with self._excused(case):
                with self._store.db.read() as session:
                    originals = self._originals(session, case.version, erased)
                task = partial(copy_for_audit, self._store.blobs, lease.token, *originals)
                (copies,) = lease.crew.cutters.run([task], deadline)
                self._copies.append((case, *copies))
        clear_plantings(lease)
        if self._copies:
            self._before = self._aside.submit(self._measure_before)

    def conclude(self) -> None:
        """Once the successors are published."""
        if self._before:
            self._before.result()
        deadline = self._deadline(MEASURE_SECONDS)
        for case, evidence, _ in self._copies:
            with self._excused(case):
                self._measure(case, "after", evidence, self._successor(case.version), deadline)

    def _cases(self, session: Session) -> Iterator[tuple[Case, Members]]:
        job = self._lease.job
        for asked, erased in session.exec(_ASKING, params={"job": job.id}).all():
            for model, version in audited_versions(session, asked.erasure_id):
                if model.dataset_id == job.dataset_id and str(version.id) not in asked.figures:
                    yield Case(asked.erasure_id, version), unpack(erased)

    def _originals(
        self, session: Session, version: Version, erased: Members
    ) -> tuple[Evidence, list[Sealed]]:
        stages, dataset_id = stages_of(session, version.id), self._lease.job.dataset_id
        require_own_rows(stages)
        last = {(stage.label, stage.shard): stage.blob_id for stage in stages}
        if None in last.values():
            raise ConflictError(INTERRUPTED)
        seen = erased[within(erased, records_of(session, stages))]
        choice = replace(choose(session, dataset_id, seen, ORDER.records), others=seen[:0])
        if not len(choice.everyone):
            raise ConflictError("The dataset has no evaluation set to take non-members from.")
        parts = rows_holding(self._store, session, dataset_id, choice.everyone)
        evidence = Evidence(*recipe_and_schema(session, version), parts, choice)
        return evidence, list(map(self._store.sealed, last.values()))

    def _successor(self, version: Version) -> list[Sealed]:
        with self._store.db.read() as session:
            number = session.get_one(Version, version.id).successor
            heir = numbered(session, version.model_id, number or 0)
            shards = heads(stages_of(session, heir.id), by_source=False) if heir else []
        if not shards:
            raise ConflictError("The erasure left no successor that could be asked.")
        return [self._store.sealed(shard.blob_id) for shard in shards]

    def _measure_before(self) -> None:
        deadline = self._deadline(MEASURE_SECONDS)
        for case, evidence, shards in self._copies:
            try:
                with self._excused(case):
                    self._measure(case, "before", evidence, shards, deadline)
            finally:  # the old model need not wait for the retraining
                self._discard(shards)
                shards.clear()

    def _measure(
        self, case: Case, when: str, evidence: Evidence, shards: list[Sealed], deadline: Deadline
    ) -> None:
        task = partial(examine, self._store.blobs, evidence, shards, ORDER.candidates)
        (found,) = self._lease.crew.trainers["cpu"].run([task], deadline)
        self._keep(case, **{when: _for_good(found)})

    @contextmanager
    def _excused(self, case: Case) -> Iterator[None]:
        """Whatever goes wrong becomes a line of the receipt."""
        try:
            yield
        except LeaseEndedError:
            raise
        except Exception as error:
            if isinstance(error, StoreError) or not isinstance(error, AppleError):
                # Only the type, since the text could quote a record.
                log.warning("The audit of an erasure failed: %s", type(error).__name__)
                error = ConflictError("The audit failed, and the erasure went on without it.")
            self._keep(case, not_measured=str(error))

    def _keep(self, case: Case, **figures: Any) -> None:
        with self._lease.commit() as (session, _):
            asked, key = session.get_one(AuditedErasure, case.erasure_id), str(case.version.id)
            asked.figures = asked.figures | {key: asked.figures.get(key, {}) | figures}

    def _deadline(self, seconds: float) -> Deadline:
        return Deadline(self._lease, time.monotonic() + seconds, self._stopped)

    def _discard(self, blobs: Sequence[Sealed]) -> None:
        for blob in blobs:
            self._store.blobs.delete(blob.id)


def _for_good(found: Findings) -> dict[str, Any]:
    """A curve's steps are the ranks of single records, and a format is text that was erased."""
    for attack in found.membership.attacks if found.membership else ():
        attack.roc = []
    for exposures in found.exposures:
        exposures.format = None
    return found.model_dump(mode="json")
