"""What a forget takes besides its training, fitted to real forgets of made-up records."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from typing import Final

import numpy as np
from numpy.typing import NDArray

from apple.api.tuning import Forgets, Overheads, Tuning
from apple.recipe import Device
from apple_server.tasks.training import find_cuda
from apple_server.tuning.estimate import Machine
from apple_server.tuning.launches import measure_launches, with_openings
from apple_server.tuning.rehearsal import Forget, Rehearsal
from apple_server.workers.crew import Crew

KINDS: Final = ("table", "image")
SIZES = {1_200: 16, 16_000: 4}
"""Rows, with their shards. Small slices show the cost of a slice, and large ones that of a cell."""
LISTS = (1, 1, 4, 1, 16)
"""And a sixteenth of the records, which tells their cost from that of the stages."""
ROUNDS = 2
BRIEF = {"arch": "mlp", "slices": 4, "epochs": 1, "min_steps": 1}
SUMMED_ROWS, SUMMED = 3_000, 3
"""The rows of a `ridge`, and how many forgets subtract from it."""
USUAL = {
    "request": 0.03,
    "closing": 0.02,
    "record": 1e-4,
    "destruction": 0.03,
    "block": 1e-3,
    "shard": 5e-3,
    "stage": 2e-3,
    "slice": 3e-3,
    "cut_cell": 3e-8,
    "rewritten_cell": 3e-8,
    "loaded_cell": 3e-8,
    "loaded_column": 1e-4,
}
"""Where the fit starts, and what decides between costs that the rehearsals cannot tell apart."""
COMMON = ("request", "closing", "record", "destruction", "block")
"""Costs of the database and the files, which are the same for every kind."""
HELD_UP = 0.5
"""The weight of a forget that took longer than the fit says. No disturbance makes one quicker."""


def measure_forgets(rehearsal: Rehearsal, crew: Crew, tuning: Tuning) -> Forgets:
    start, machine = _start_seconds(), replace(Machine.of(crew, tuning), launches={})
    for kind, rows in product(KINDS, SIZES):
        is_wide = kind == "table" and rows == min(SIZES)  # which shows the cost of a column
        rehearsal.add(f"{kind}-{rows}", "wide table" if is_wide else kind, rows)
    rehearsal.add("sums", "image", SUMMED_ROWS)
    # Beside a GPU the CPU trains little, and the rehearsals of both must fit in the time.
    overheads = _overheads(rehearsal, machine, "cpu", 1 if crew.has_cuda else ROUNDS)
    if not crew.has_cuda:
        return Forgets(overheads=overheads, start=start)
    machine = replace(machine, launches=measure_launches(rehearsal, "cuda"))
    overheads += _overheads(rehearsal, machine, "cuda", ROUNDS)
    launches = with_openings(rehearsal, replace(machine, overheads=overheads), "cuda")
    return Forgets(overheads=overheads, start=start, launches=launches)


def _start_seconds() -> float:
    with closing(Crew(1)) as cold:
        started = time.perf_counter()
        cold.trainers["cpu"].call(find_cuda)
        return time.perf_counter() - started


def _overheads(
    rehearsal: Rehearsal, machine: Machine, device: Device, rounds: int
) -> list[Overheads]:
    blanks = [Overheads(device=device, kind=kind) for kind in KINDS]
    fitted = fit(list(_forgets(rehearsal, device, rounds)), machine, blanks)

    # A sum costs the same for either kind, and a table's take several times longer to solve.
    rehearsal.train("sums", device, True, arch="ridge")
    machine = replace(machine, overheads=fitted)
    each = min(_sum_seconds(rehearsal, machine) for _ in range(SUMMED))
    return [one.model_copy(update={"sum": max(each, 0)}) for one in fitted]


def _sum_seconds(rehearsal: Rehearsal, machine: Machine) -> float:
    """What a subtraction leaves unexplained, given the time that its solving really took."""
    forget, (stage,) = rehearsal.forget("sums", 1), rehearsal.last_stages(1)
    assert stage.summary
    amendments = forget.work.successors[0].amendments
    amendments[0] = replace(amendments[0], solving=stage.summary["solving_seconds"])
    return (forget.seconds - machine.seconds(forget.work)) / amendments[0].sums


def _forgets(rehearsal: Rehearsal, device: Device, rounds: int) -> Iterator[Forget]:
    """The datasets take turns, so that a disturbance does not pass for the cost of one of them."""
    datasets = {f"{kind}-{rows}": rows for kind, rows in product(KINDS, SIZES)}
    for name, rows in datasets.items():
        rehearsal.train(name, device, True, name, shards=SIZES[rows], **BRIEF)
    # It compiles, and starts workers that only a forget needs.
    rehearsal.forget(next(iter(datasets)), max(LISTS))
    for _, records, name in product(range(rounds), (*LISTS, None), datasets):
        yield rehearsal.forget(name, records or datasets[name] // 16)


def fit(
    forgets: Sequence[Forget], machine: Machine, blanks: Sequence[Overheads]
) -> list[Overheads]:
    """By relative error, and little moved by a forget that something else held up.

    The moment of publishing tells what comes before a successor from what comes after it.
    """
    from scipy.optimize import least_squares  # here, since it is slow to import

    unknowns: list[tuple[str, str | None]] = [(name, None) for name in COMMON]
    unknowns += [(name, one.kind) for one in blanks for name in USUAL if name not in COMMON]
    trainings = [list(map(machine.training, forget.work.successors)) for forget in forgets]

    def costs(logs: NDArray[np.float64]) -> list[Overheads]:
        found = [one.model_copy() for one in blanks]
        for ((name, kind), log), one in product(zip(unknowns, logs, strict=True), found):
            if kind in (None, one.kind):
                setattr(one, name, USUAL[name] * math.exp(log))
        return found

    def ratios(tried: Machine) -> Iterator[float]:
        for forget, bare in zip(forgets, trainings, strict=True):
            moments = tried.moments(forget.work, bare)
            yield moments.done / forget.seconds
            if forget.published:
                yield moments.published / forget.published

    def misses(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        tried = replace(machine, overheads=costs(logs))
        errors = np.log(list(ratios(tried)))
        return np.concatenate([np.where(errors < 0, HELD_UP, 1) * errors, 0.05 * logs])

    best = least_squares(
        misses, np.zeros(len(unknowns)), bounds=(-9, 9), loss="soft_l1", f_scale=0.1, ftol=1e-4
    )
    return costs(best.x)
