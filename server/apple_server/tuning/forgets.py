"""What a forget takes besides its training, fitted to real forgets of made-up records."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from statistics import median
from typing import Final

import numpy as np
from numpy.typing import NDArray

from apple.api.tuning import Forgets, Launches, Overheads, Tuning
from apple.recipe import Device
from apple_server.tasks.training import find_cuda
from apple_server.tuning.estimate import Machine
from apple_server.tuning.rehearsal import Forget, Rehearsal
from apple_server.workers.crew import Crew

KINDS: Final = ("table", "image")
SIZES = {400: 8, 16_000: 4}
"""Rows, with their shards. Small slices show the cost of a slice, and large ones that of a cell."""
LISTS = (1, 1, 1, 4, 16)
"""And an eighth of the records, which tells their cost from that of the stages."""
BRIEF = {"arch": "mlp", "slices": 4, "epochs": 1, "min_steps": 1}
SUMMED_ROWS, SUMMED = 3_000, 3
"""The rows of a `ridge`, and how many forgets subtract from it."""
SHARDS, SHARD_ROWS = 8, 500
ON_A_GPU = ("mlp", "linear", "cnn", "resnet")
USUAL = {
    "request": 0.03,
    "record": 1e-4,
    "destruction": 0.03,
    "stage": 2e-3,
    "slice": 3e-3,
    "cut_cell": 3e-8,
    "rewritten_cell": 3e-8,
    "loaded_cell": 3e-8,
}
"""Where the fit starts, and what decides between costs that the rehearsals cannot tell apart."""


def measure_forgets(rehearsal: Rehearsal, crew: Crew, tuning: Tuning) -> Forgets:
    devices: list[Device] = ["cpu", "cuda"] if crew.has_cuda else ["cpu"]
    start = _start_seconds()
    launches = dict(_launches(rehearsal)) if crew.has_cuda else {}
    machine = replace(Machine.of(crew, tuning), launches=launches)
    for kind, rows in product(KINDS, SIZES):
        rehearsal.add(f"{kind}-{rows}", kind, rows)
    rehearsal.add("sums", "image", SUMMED_ROWS)
    overheads = [one for device in devices for one in _overheads(rehearsal, machine, device)]
    return Forgets(overheads=overheads, start=start, launches=launches)


def _start_seconds() -> float:
    with closing(Crew(1)) as cold:
        started = time.perf_counter()
        cold.trainers["cpu"].call(find_cuda)
        return time.perf_counter() - started


def _launches(rehearsal: Rehearsal) -> Iterator[tuple[str, Launches]]:
    """One shard against several, in two steps of which the second is twice the work."""

    def steps(arch: str, shards: int) -> tuple[str, float, float]:
        recipe = {"arch": arch, "shards": shards, "slices": 2}
        rehearsal.train(f"shards-{shards}", "cuda", True, f"{arch}-{shards}", **recipe)
        first, *_, second = rehearsal.last_stages(2 * shards)
        return first.backend, max(first.seconds - second.seconds / 2, 0), second.seconds

    for shards in (1, SHARDS):
        rehearsal.add(f"shards-{shards}", "image", shards * SHARD_ROWS)
    for arch in ON_A_GPU:
        steps(arch, 1)  # compiles
        (backend, setup, alone), (_, setups, together) = steps(arch, 1), steps(arch, SHARDS)
        found = Launches(
            shared=min(max((SHARDS - together / alone) / (SHARDS - 1), 0), 1),
            setup=setup,
            shard_setup=max(setups - setup, 0) / (SHARDS - 1),
        )
        yield from ((arch, found), (f"back end {backend}", found))


def _overheads(rehearsal: Rehearsal, machine: Machine, device: Device) -> list[Overheads]:
    small = f"{KINDS[0]}-{min(SIZES)}"
    rehearsal.train(small, device, True, small, shards=max(SIZES.values()), **BRIEF)
    rehearsal.forget(small, max(LISTS))  # compiles, and starts workers that only a forget needs
    fitted = [
        fit(list(_forgets(rehearsal, device, kind)), machine, Overheads(device=device, kind=kind))
        for kind in KINDS
    ]

    # A sum costs the same for either kind, and a table's take several times longer to solve.
    rehearsal.train("sums", device, True, arch="ridge")
    machine = replace(machine, overheads=fitted)
    unexplained = [
        (one.seconds - machine.seconds(one.work)) / one.work.successors[0].amendments[0].sums
        for one in (rehearsal.forget("sums", 1) for _ in range(SUMMED))
    ]
    return [one.model_copy(update={"sum": max(median(unexplained), 0)}) for one in fitted]


def _forgets(rehearsal: Rehearsal, device: Device, kind: str) -> Iterator[Forget]:
    for rows, shards in SIZES.items():
        rehearsal.train(name := f"{kind}-{rows}", device, True, name, shards=shards, **BRIEF)
        yield from (rehearsal.forget(name, records) for records in (*LISTS, rows // 8))


def fit(forgets: Sequence[Forget], machine: Machine, blank: Overheads) -> Overheads:
    """By relative error, and little moved by a forget that something else held up."""
    from scipy.optimize import least_squares  # here, since it is slow to import

    def costs(logs: NDArray[np.float64]) -> Overheads:
        values = np.exp(logs) * list(USUAL.values())
        return blank.model_copy(update=dict(zip(USUAL, values.tolist(), strict=True)))

    def misses(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        tried = replace(machine, overheads=[costs(logs)])
        ratios = [tried.seconds(forget.work) / forget.seconds for forget in forgets]
        return np.concatenate([np.log(ratios), 0.05 * logs])

    best = least_squares(misses, np.zeros(len(USUAL)), bounds=(-9, 9), loss="soft_l1", f_scale=0.1)
    return costs(best.x)
