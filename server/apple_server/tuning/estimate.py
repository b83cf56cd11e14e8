"""How long a workload takes on this machine, if nothing else is running."""

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from statistics import median_low

import numpy as np

from apple.api.tuning import Launches, Overheads, Tuning
from apple_kernels.machine import cores
from apple_server.erasures.blocks import TASK_ROWS
from apple_server.erasures.destruction import HEAD_START_SECONDS
from apple_server.graph.supply import EARLY_CUTS
from apple_server.tuning.gpu import launching_seconds
from apple_server.tuning.workload import Amendment, Step, Successor, Workload
from apple_server.workers.crew import Crew

ROWS_TO_A_THREAD = 1_024
"""`ridge` sums so many at once."""
READING = 0.25
"""The part of a block's rewriting that is reading it, as timed on made-up tables and images."""


@dataclass(frozen=True)
class Moments:
    """In seconds after the request."""

    published: float
    """The last successor is there. Destruction may still be going on."""
    done: float


@dataclass(frozen=True)
class Machine:
    workers: int
    cutters: int
    crowding: Mapping[int, float] = field(default_factory=lambda: {1: 1.0})
    launches: Mapping[str, Launches] = field(default_factory=dict)
    overheads: Sequence[Overheads] = ()
    cores: float = math.inf

    @classmethod
    def of(cls, crew: Crew, tuning: Tuning) -> "Machine":
        return cls(
            crew.trainers["cpu"].size,
            crew.cutters.size,
            tuning.workers.crowding if tuning.workers else {1: 1.0},
            tuning.forgets.launches if tuning.forgets else {},
            tuning.forgets.overheads if tuning.forgets else (),
            cores(),
        )

    def seconds(self, work: Workload) -> float:
        return self.moments(work).done

    def training(self, successor: Successor) -> list[float]:
        """With no overheads: each chain on a core of its own, or all of them on the GPU."""
        if successor.device != "cpu":
            return [launching_seconds(successor, self.launches)]
        return [sum(map(self._on_one_core, chain)) for chain in successor.chains]

    def moments(self, work: Workload, trainings: Sequence[list[float]] = ()) -> Moments:
        """In the order of `erasures.job.erase`: the subtractions, then the successors in turn.

        Blocks are rewritten beside the subtractions. The rest of the destruction begins once the
        slices are cut and the successors have had their head start. `trainings` has each one's
        `training`, for a caller that tries many overheads on one workload.
        """
        devices = {successor.device for successor in work.successors}
        costs = self._costs(max(devices, default="cpu"), work.kind)
        rows, blocks = sum(work.block_rows), len(work.block_rows)
        rewriters = max(min(self.cutters, blocks, math.ceil(rows / TASK_ROWS)), 1)
        rewriting = costs.rewritten_cell * rows * work.row_cells / rewriters

        subtracting = sum(self._subtracting(one, work) for one in work.successors)
        rewritten = min(rewriting, subtracting)
        subtracting += self._delay(rewritten, 1, rewriters)
        planned = costs.request + costs.record * work.records + subtracting

        cutting = sum(self._cutting(one, work.kind) for one in work.successors)
        builds = zip(work.successors, trainings or map(self.training, work.successors), strict=True)
        building = sum(self._building(one, bare, work.kind) for one, bare in builds)
        destroyed = min(cutting + HEAD_START_SECONDS, building)
        trainers = max(map(self._trainers, work.successors), default=0)
        swapping = costs.destruction + costs.block * blocks
        for seconds, tasks in ((rewriting - rewritten, rewriters), (swapping, 1)):
            delay = self._delay(min(seconds, max(building - destroyed, 0)), trainers, tasks)
            building, destroyed = building + delay, destroyed + seconds + delay
        return Moments(planned + building, planned + max(building, destroyed) + costs.closing)

    def _costs(self, device: str, kind: str) -> Overheads:
        fitting = [one for one in self.overheads if one.kind == kind]
        fitting.sort(key=lambda one: one.device != device)
        return fitting[0] if fitting else Overheads(device="cpu", kind="table")

    def _delay(self, together: float, trainers: int, others: int) -> float:
        """What each loses where there are too few cores for so many seconds of both."""
        return together * max((min(trainers, self.cores) + others) / self.cores - 1, 0)

    def _trainers(self, successor: Successor) -> int:
        return min(len(successor.chains), self.workers if successor.device == "cpu" else 1)

    def _subtracting(self, successor: Successor, work: Workload) -> float:
        costs, count = self._costs(successor.device, work.kind), len(successor.amendments)
        if not count:
            return 0
        # The rows to subtract are picked out of their blocks, which are no more than they are.
        reading = READING * costs.rewritten_cell * work.row_cells
        tasks = [
            reading * sum(work.block_rows[: one.rows])
            + self._amending(one, count)
            + costs.sum * one.sums
            for one in successor.amendments
        ]
        return self._on_workers(tasks) if successor.device == "cpu" else sum(tasks)

    def _cutting(self, successor: Successor, kind: str) -> float:
        costs = self._costs(successor.device, kind)
        tasks = (costs.slice + costs.cut_cell * cells for cells in successor.cut_cells)
        return side_by_side(tasks, self.cutters)

    def _building(self, successor: Successor, bare: Sequence[float], kind: str) -> float:
        """With the cutting of its slices."""
        costs, cutting = self._costs(successor.device, kind), self._cutting(successor, kind)
        loaded = zip_longest(successor.loaded_cells, successor.loaded_columns, fillvalue=0)
        loads = [costs.loaded_cell * cells + costs.loaded_column * n for cells, n in loaded]
        if successor.device == "cpu":
            training = self._on_workers([sum(chain) for chain in zip(loads, bare, strict=True)])
        else:
            training = sum(loads) + sum(bare)
        shards, stages = len(successor.chains), sum(map(len, successor.chains))
        # A few slices are stored while their shards train.
        at_once = successor.device != "cpu" or shards <= self.workers
        early = at_once and len(successor.cut_cells) <= EARLY_CUTS
        working = max(cutting, training) if early else cutting + training
        return working + costs.shard * shards + costs.stage * stages + successor.in_turn

    def _on_workers(self, tasks: Sequence[float]) -> float:
        return side_by_side(tasks, self.workers) * self._crowding(len(tasks))

    def _on_one_core(self, step: Step) -> float:
        """One recorded time may have been held up, so those of its peers have a say."""
        return median_low(
            min(one.seconds, (one.bound or one).seconds) * one.left / self._crowding(one.shards)
            for one in (step, *step.peers)
        )

    def _crowding(self, tasks: int) -> float:
        counts, factors = zip(*sorted(self.crowding.items()), strict=True)
        return float(np.interp(min(tasks, self.workers), counts, factors))

    def _amending(self, one: Amendment, count: int) -> float:
        had, has = (max(self.workers // tasks, 1) for tasks in (max(one.shards, 1), count))
        threads = min(has, math.ceil(one.rows / ROWS_TO_A_THREAD)) or 1
        summing = one.rows * one.row_seconds * had / self._crowding(had)
        return one.solving + summing * self._crowding(threads) / threads


def side_by_side(tasks: Iterable[float], workers: int) -> float:
    """When the last one ends, if the longest are taken first."""
    ends = [0.0] * workers
    for seconds in sorted(tasks, reverse=True):
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends)
