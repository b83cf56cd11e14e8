import os
import signal
from pathlib import Path

import pytest

from benchmarks.service import serving
from tests.support import patients, residue
from tests.support.registry import SMALL, Registry, eventually

SLOW = SMALL | {"shards": 4, "epochs": 10_000}


def running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


@pytest.mark.long
def test_jobs_outlive_a_killed_worker_and_a_killed_server(tmp_path, twin, rows):
    home, marked = tmp_path / "home", [*rows, rows[0].but(visit="v", patient="p", ward="Zq7-ward")]
    with serving(home) as service, Registry(service, tmp_path) as registry:
        registry.add_visits(marked)
        job = registry.start_training("risk", **SLOW)
        eventually(lambda: registry.job(job.id).stages_done)
        for worker in service.workers():
            os.kill(worker, signal.SIGKILL)
        done = registry.job(job.id).stages_done
        eventually(lambda: registry.job(job.id).stages_done > done)
        workers = service.workers()
        service.process.kill()
        eventually(lambda: not any(map(running, workers)))

    with serving(home) as service, Registry(service, tmp_path) as registry:
        assert registry.wait(job.id).result.stages_trained == 12
        assert registry.weights("risk") == twin(marked, **SLOW)
        erasure = registry.forget("visits", subjects=["p"], wait=False)
        service.process.kill()

    with serving(home) as service, Registry(service, tmp_path) as registry:
        assert registry.wait_for_erasure(erasure.id).records == 1
        assert registry.weights("risk") == twin(patients.without(marked, "p"), **SLOW)
        assert not residue.places_of("Zq7-ward", home)
