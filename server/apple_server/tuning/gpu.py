"""How long a GPU takes for a successor's chains. It takes the next step of all of them at once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median_low

from apple.api.tuning import Launches
from apple.models.nets.settings import MOST_LANES
from apple_server.tuning.workload import Step, Successor


def names_for(arch: str, backend: str) -> tuple[str, str, str]:
    """What a tuning may keep its `Launches` under, the best match first."""
    return f"{arch} by {backend}", arch, f"back end {backend}"


def launching_seconds(successor: Successor, launches: Mapping[str, Launches]) -> float:
    if not successor.chains:
        return 0
    names = names_for(successor.arch, successor.backend)
    own = next((launches[name] for name in names if name in launches), Launches())
    lanes = MOST_LANES if successor.backend == "graphs" else None
    gpu = _Gpu(own, lanes)
    turns = ([step for step in steps if step] for steps in zip_longest(*successor.chains))
    training = sum(gpu.together([gpu.alone(step, len(turn)) for step in turn]) for turn in turns)
    return gpu.own.opening + gpu.setup(len(successor.chains)) + training


@dataclass(frozen=True)
class _Gpu:
    own: Launches
    lanes: int | None
    """The most shards that train side by side. Further ones wait for the next wave."""

    def together(self, alone: Sequence[float]) -> float:
        longest = sum(sorted(alone, reverse=True)[:: self.lanes or len(alone)])
        return self.own.shared * longest + (1 - self.own.shared) * sum(alone)

    def setup(self, shards: int) -> float:
        return self.own.setup + self.own.shard_setup * (min(shards, self.lanes or shards) - 1)

    def alone(self, step: Step, shards: int) -> float:
        """By the recorded launches that are nearest to one of so many shards, and so need the
        least scaling. One that may hold a compilation comes last.
        """

        def doubt(one: Step) -> tuple[bool, float]:
            return one.first and not one.bound, abs(math.log(len(one.launch) / shards))

        least = min(map(doubt, known := (step, *step.peers)))
        nearest = (one for one in known if doubt(one) == least)
        return median_low(self._recorded(one) * one.left for one in nearest)

    def _recorded(self, step: Step) -> float:
        # Another machine may have set up faster than this one does.
        seconds = max(step.seconds - step.first * self.setup(len(step.launch)), step.seconds / 10)
        seconds *= max(step.seen, 1) / max(self.together(step.launch), 1)
        return min(seconds, self._recorded(step.bound)) if step.bound else seconds
