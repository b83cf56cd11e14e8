"""What a forget would cost, going by the time that each stage took."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from apple.api.segments import Cost
from apple.graph.plan import Chain, Shard, Stage

Times = Mapping[tuple[Shard, int], float]
"""Seconds, by shard and position."""


def of_stages(stages: Iterable[Stage], times: Times, side_by_side: bool) -> Cost:
    """On a GPU the shards of a step share a launch, and each was given the time of all."""
    steps: dict[int, list[float]] = defaultdict(list)
    for stage in stages:
        steps[stage.position].append(times.get((stage.shard, stage.position), 0.0))
    seconds = sum(max(step) if side_by_side else sum(step) for step in steps.values())
    return Cost(stages=sum(map(len, steps.values())), seconds=seconds)


def of_one_record(chains: Sequence[Chain], times: Times) -> Cost:
    """A stage is trained again for each record that it has seen."""
    records = sum(chain[-1].seen for chain in chains)
    stages = [stage for chain in chains for stage in chain]
    return Cost(
        stages=sum(stage.seen for stage in stages) / records,
        seconds=sum(stage.seen * times[stage.shard, stage.position] for stage in stages) / records,
    )


def of_subtracting(arch: str) -> str:
    """A note for an additive architecture, whose forget trains no stage again."""
    return (
        f"{arch} needs no shards and no slices: a forget subtracts the records. The seconds shown "
        "for that are what its stage last took, which may have been a full build."
    )
