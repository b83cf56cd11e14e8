"""Forgetting patients of diabetes-130 on a running server, against training the model anew.

Usage: python -m benchmarks.forget DATA_FOLDER
"""

import random
import sys
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from apple.api.erasures import Erasure
from apple.api.jobs import Built
from apple_clients import Client
from benchmarks.service import Service, serving

RECIPE = {"shards": 20, "slices": 5}
ROUNDS, PATIENTS_A_ROUND = 4, 5
LISTS = (10, 50, 200)


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    stages: float


def measure(service: Service, work: Callable[[], Built | Erasure]) -> Cost:
    """From the request until the client hears that the new version is there."""
    cpu, started = service.cpu_seconds(), time.perf_counter()
    stages = work().stages_trained
    seconds = time.perf_counter() - started
    time.sleep(0.3)  # whatever the server still does about it counts too
    return Cost(seconds, service.cpu_seconds() - cpu, stages)


def summary(costs: list[Cost], middle: Callable[[list[float]], float]) -> Cost:
    return Cost(*(middle(list(column)) for column in zip(*map(astuple, costs), strict=True)))


def main(data: Path) -> None:
    with (
        TemporaryDirectory() as home,
        serving(Path(home), workers="2") as service,
        Client(service.url, service.token) as client,
    ):
        client.add(
            "diabetes",
            data / "diabetes-130/diabetic_data.csv.gz",
            target="readmitted",
            id_column="encounter_id",
            subject_column="patient_nbr",
        )
        patients = sorted({record.subject for record in client.records("diabetes")})
        random.Random(0).shuffle(patients)

        def forget(count: int) -> Cost:
            chosen = [patients.pop() for _ in range(count)]
            return measure(service, partial(client.forget, "diabetes", subjects=chosen))

        first = measure(service, partial(client.train, "model", device="cpu", **RECIPE))
        # In turns, so that a machine whose speed drifts favours neither side.
        singles, anew = [], []
        for _ in range(ROUNDS):
            singles += [forget(1) for _ in range(PATIENTS_A_ROUND)]
            anew.append(measure(service, partial(client.train, "model", None, "cpu", rebuild=True)))
        peer = summary(anew, median)
        rows = {
            "First training, which also cuts the slices": first,
            f"Training anew (median of {ROUNDS})": peer,
            f"Forget 1 patient (mean of {len(singles)})": summary(singles, mean),
            **{f"Forget {count} patients": forget(count) for count in LISTS},
        }

    print("| Work | Stages trained | Seconds | Faster than anew | CPU-seconds |")
    print("| --- | --- | --- | --- | --- |")
    for name, cost in rows.items():
        print(
            f"| {name} | {cost.stages:g} | {cost.seconds:.2f} "
            f"| {peer.seconds / cost.seconds:.1f}x | {cost.cpu_seconds:.2f} |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
