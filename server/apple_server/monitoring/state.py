"""The registry's state as metrics, from the database, so that every process gives the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from sqlmodel import Session, col, func, select

from apple.api.jobs import JobKind, JobStatus
from apple_server.backups.inventory import open_erasures
from apple_server.fleet.tables import Site
from apple_server.storage.database import among
from apple_server.storage.store import Store
from apple_server.storage.tables import Blob, Erasure, Job, now


@dataclass(frozen=True)
class RegistryState:
    store: Store

    def collect(self) -> list[Metric]:
        with self.store.db.read() as session:
            return [*_jobs(session), *_erasures(session), *_sites(session)]


def _jobs(session: Session) -> Iterator[Metric]:
    kinds = col(Job.kind), col(Job.status)
    counted = session.exec(select(*kinds, func.count()).group_by(*kinds))
    counts = {(kind, status): count for kind, status, count in counted}
    jobs = GaugeMetricFamily("apple_jobs", "Jobs.", labels=("kind", "status"))
    # Each series is there from the start, or the first failure would show as no change.
    for labels in product(get_args(JobKind), get_args(JobStatus)):
        jobs.add_metric(labels, counts.get(labels, 0))
    yield jobs


def _erasures(session: Session) -> Iterator[Metric]:
    times = select(Erasure.accepted_at, Erasure.deadline)
    unended = session.exec(times.where(among(col(Erasure.id), open_erasures(session)))).all()
    moment = now()
    overdue = sum(deadline < moment for _, deadline in unended)
    age = moment - min((accepted for accepted, _ in unended), default=moment)
    doomed = session.exec(select(func.count()).where(col(Blob.doomed))).one()
    yield GaugeMetricFamily("apple_erasures_open", "Accepted, and not ended.", len(unended))
    yield GaugeMetricFamily("apple_erasures_overdue", "Open past their deadline.", overdue)
    yield GaugeMetricFamily(
        "apple_erasure_oldest_seconds", "The age of the oldest open one.", age.total_seconds()
    )
    yield GaugeMetricFamily("apple_blobs_doomed", "Blobs that are yet to be destroyed.", doomed)


def _sites(session: Session) -> Iterator[Metric]:
    online = session.exec(select(Site.online).where(col(Site.token).is_not(None))).all()
    sites = GaugeMetricFamily("apple_sites", "Sites that have joined.", labels=("status",))
    sites.add_metric(("online",), sum(online))
    sites.add_metric(("offline",), len(online) - sum(online))
    yield sites
