"""The dry run's estimate."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sqlmodel import Session

from apple.api.erasures import Erasure
from apple.errors import AppleError
from apple_server.datasets.service import schema_of
from apple_server.erasures.selection import Match
from apple_server.privacy.withdrawals import Rebuild
from apple_server.storage.store import Store
from apple_server.students.tables import is_student
from apple_server.tuning.estimate import Machine
from apple_server.tuning.kept import read_tuning
from apple_server.tuning.workload import Keeping, UnknownTimeError, Workload
from apple_server.workers.crew import Crew


class Foresight:
    """Hears of each successor that a dry run finds."""

    def __init__(self, keepings: Mapping[str, Keeping] | None = None) -> None:
        self._keepings = keepings
        self.workloads: list[Workload] = []
        self._known = True
        self._stages: set[bytes] = set()

    @classmethod
    def of(cls, store: Store, crew: Crew) -> "Foresight":
        sizes = {on: pool.size for on, pool in crew.trainers.items() if pool.keeps and pool.pids()}
        return cls({on: Keeping(store.holder.room // size, size) for on, size in sizes.items()})

    def expect(self, session: Session, match: Match, rebuilds: Sequence[Rebuild]) -> None:
        schema = schema_of(session, match.dataset)
        self.workloads.append(work := Workload.of(session, match.dataset.id, schema, match.records))
        for rebuild in rebuilds:
            if is_student(rebuild.version):
                work.add_student(session, rebuild.version)
                continue
            # Versions may share a shard, which is then trained once.
            own = [one for one in rebuild.progress if one.chain[-1].key not in self._stages]
            self._stages.update(one.chain[-1].key for one in own)
            try:
                work.add_successor(session, rebuild.version, own, self._keepings)
            except UnknownTimeError:
                self._known = False

    def tell(self, report: Erasure, home: Path, crew: Crew) -> None:
        with suppress(AppleError):  # Ray has no node, which must not keep anyone from forgetting
            self._estimate(report, home, crew)

    def _estimate(self, report: Erasure, home: Path, crew: Crew) -> None:
        tuning = read_tuning(home)
        successors = [one for work in self.workloads for one in work.successors]
        if report.sites or not (self._known and self.workloads and (successors or tuning.forgets)):
            return
        seconds = sum(map(Machine.of(crew, tuning).seconds, self.workloads))
        if tuning.forgets and any(
            len(pool.pids()) < min(pool.size, len(one.chains) + len(one.amendments))
            for one in successors
            for pool in [crew.trainers["cpu" if one.device == "cpu" else "cuda"]]
        ):
            seconds += tuning.forgets.start
        report.estimated_seconds = round(seconds, 3)
        report.estimate_covers = "request" if tuning.forgets else "training"
