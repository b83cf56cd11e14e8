"""How long a workload takes on this machine, if nothing else is running."""

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from apple.api.tuning import Launches, Overheads, Tuning
from apple_server.erasures.blocks import TASK_ROWS
from apple_server.graph.supply import EARLY_CUTS
from apple_server.tuning.workload import Amendment, Step, Successor, Workload
from apple_server.workers.crew import Crew

ROWS_TO_A_THREAD = 1_024
"""`ridge` sums so many at once."""


@dataclass(frozen=True)
class Machine:
    workers: int
    cutters: int
    crowding: Mapping[int, float] = field(default_factory=lambda: {1: 1.0})
    launches: Mapping[str, Launches] = field(default_factory=dict)
    overheads: Sequence[Overheads] = ()

    @classmethod
    def of(cls, crew: Crew, tuning: Tuning) -> "Machine":
        return cls(
            crew.trainers["cpu"].size,
            crew.cutters.size,
            tuning.workers.crowding if tuning.workers else {1: 1.0},
            tuning.forgets.launches if tuning.forgets else {},
            tuning.forgets.overheads if tuning.forgets else (),
        )

    def seconds(self, work: Workload) -> float:
        """Successors are built in turn, while destruction goes on beside them."""
        devices = {successor.device for successor in work.successors}
        costs = self._costs(max(devices, default="cpu"), work.kind)
        rebuilding = sum(self._successor(one, work.kind) for one in work.successors)
        rows = sum(work.block_rows)
        tasks = min(self.cutters, max(math.ceil(rows / TASK_ROWS), 1))
        destroying = costs.destruction + costs.rewritten_cell * rows * work.row_cells / tasks
        return costs.request + costs.record * work.records + max(rebuilding, destroying)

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
                load + sum(self._on_one_core(step) for step in chain)
                for load, chain in zip(loads, successor.chains, strict=True)
            ]
            training = side_by_side(tasks, self.workers) * self._crowding(len(tasks))
        else:
            training = sum(loads) + sum(tasks) + self._launches(successor)
        stages, cuts = sum(map(len, successor.chains)), len(successor.cut_cells)
        # A few slices are stored while their shards train.
        early = cuts <= EARLY_CUTS and (successor.device != "cpu" or len(tasks) <= self.workers)
        working = max(cutting, training) if early else cutting + training
        return working + costs.stage * stages + costs.slice * cuts + successor.in_turn

    def _on_one_core(self, step: Step) -> float:
        seconds = min(step.seconds, (step.bound or step).seconds)
        return seconds * step.left / self._crowding(step.shards)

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
        like_it = self.launches.get(f"back end {successor.backend}", Launches())
        own = self.launches.get(successor.arch, like_it)

        def together(alone: Sequence[float]) -> float:
            return own.shared * max(alone) + (1 - own.shared) * sum(alone)

        def setup(shards: int) -> float:
            return own.setup + own.shard_setup * (shards - 1) if shards else 0

        def alone(step: Step) -> float:
            # Another machine may have set up faster than this one does.
            seconds = max(step.seconds - step.first * setup(len(step.launch)), step.seconds / 10)
            seconds *= max(step.seen, 1) / max(together(step.launch), 1)
            return min(seconds, alone(step.bound)) if step.bound else seconds

        return setup(len(successor.chains)) + sum(
            together([alone(step) * step.left for step in steps if step])
            for steps in zip_longest(*successor.chains)
        )


def side_by_side(tasks: Iterable[float], workers: int) -> float:
    """When the last one ends, if the longest are taken first."""
    ends = [0.0] * workers
    for seconds in sorted(tasks, reverse=True):
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends)
