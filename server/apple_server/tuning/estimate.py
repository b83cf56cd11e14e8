"""How long a workload takes on this machine, if nothing else is running."""

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from apple.api.tuning import Overheads, Tuning
from apple_server.erasures.blocks import TASK_ROWS
from apple_server.tuning.workload import Amendment, Step, Successor, Workload
from apple_server.workers.crew import Crew

ROWS_TO_A_THREAD = 1_024
"""`ridge` sums so many at once."""


@dataclass(frozen=True)
class Machine:
    workers: int
    cutters: int
    crowding: Mapping[int, float] = field(default_factory=lambda: {1: 1.0})
    shared: Mapping[str, float] = field(default_factory=dict)
    overheads: Sequence[Overheads] = ()

    @classmethod
    def of(cls, crew: Crew, tuning: Tuning) -> "Machine":
        return cls(
            crew.trainers["cpu"].size,
            crew.cutters.size,
            tuning.workers.crowding if tuning.workers else {1: 1.0},
            tuning.forgets.shared if tuning.forgets else {},
            tuning.forgets.overheads if tuning.forgets else (),
        )

    def seconds(self, work: Workload) -> float:
        """Successors are built in turn, while the blocks are rewritten beside them."""
        devices = {successor.device for successor in work.successors}
        costs = self._costs(max(devices, default="cpu"), work.kind)
        rebuilding = sum(self._successor(one, work.kind) for one in work.successors)
        rows = sum(work.block_rows)
        tasks = min(self.cutters, max(math.ceil(rows / TASK_ROWS), 1))
        rewriting = costs.rewritten_cell * rows * work.row_cells / tasks
        return costs.request + costs.record * work.records + max(rebuilding, rewriting)

    def _costs(self, device: str, kind: str) -> Overheads:
        fitting = [one for one in self.overheads if one.kind == kind]
        fitting.sort(key=lambda one: one.device != device)
        return fitting[0] if fitting else Overheads(device="cpu", kind="table")

    def _successor(self, successor: Successor, kind: str) -> float:
        costs = self._costs(successor.device, kind)
        cutting = side_by_side((costs.cut_cell * n for n in successor.cut_cells), self.cutters)
        loads = [costs.loaded_cell * cells for cells in successor.loaded_cells]
        count = len(successor.amendments)
        tasks = [self._amending(one, count) + costs.sum * one.sums for one in successor.amendments]
        if successor.device == "cpu":
            tasks += [
                load + sum(step.seconds / self._crowding(step.shards) for step in chain)
                for load, chain in zip(loads, successor.chains, strict=True)
            ]
            training = side_by_side(tasks, self.workers) * self._crowding(len(tasks))
        else:
            training = sum(loads) + sum(tasks) + self._launches(successor)
        stages = sum(map(len, successor.chains))
        return cutting + training + costs.stage * stages + successor.in_turn

    def _crowding(self, tasks: int) -> float:
        counts, factors = zip(*sorted(self.crowding.items()), strict=True)
        return float(np.interp(min(tasks, self.workers), counts, factors))

    def _amending(self, one: Amendment, count: int) -> float:
        had, has = (max(self.workers // tasks, 1) for tasks in (max(one.shards, 1), count))
        threads = min(has, math.ceil(one.rows / ROWS_TO_A_THREAD)) or 1
        summing = one.rows * one.row_seconds * had / self._crowding(had)
        return one.solving + summing * self._crowding(threads) / threads

    def _launches(self, successor: Successor) -> float:
        """A GPU takes the next step of every chain at once."""
        like_it = self.shared.get(f"back end {successor.backend}", 0.0)
        shared = self.shared.get(successor.arch, like_it)

        def together(alone: Sequence[float]) -> float:
            return shared * max(alone) + (1 - shared) * sum(alone)

        def alone(step: Step) -> float:
            return step.seconds * max(step.seen, 1) / max(together(step.launch), 1)

        launches = zip_longest(*successor.chains)
        return sum(together([alone(step) for step in steps if step]) for steps in launches)


def side_by_side(tasks: Iterable[float], workers: int) -> float:
    """When the last one ends, if the longest are taken first."""
    ends = [0.0] * workers
    for seconds in sorted(tasks, reverse=True):
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends)
