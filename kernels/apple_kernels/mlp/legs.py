"""Share a chip's room evenly among more runs than it holds at once.

Twenty equal runs in fifteen places take as long as thirty would. Cut into thirds, they take four
launches of a third each. A run's whole state carries over, so the cuts change none of its bits.
"""

import heapq
from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

_MOST_LEGS = 4
_STEPS_LOST = 10
"""To a launch, and to putting the state away and fetching it again."""


class Leg(NamedTuple):
    run: int
    taken: int
    steps: int


def whole(steps: Sequence[int]) -> list[Leg]:
    """Clusters start in order: with the longest runs first, the short ones fill the gaps."""
    legs = [Leg(run, 0, count) for run, count in enumerate(steps)]
    return sorted(legs, key=lambda leg: leg.steps, reverse=True)


def launches(steps: Sequence[int], places: int) -> Iterator[list[Leg]]:
    """The legs of each launch, for runs of so many steps. One can start before the next is cut."""
    if len(steps) > places:
        time, count, length = min(_cut(steps, places, most) for most in range(2, _MOST_LEGS + 1))
        if time < _time_uncut(steps, places):
            return _dealt(steps, count, length)
    return iter([whole(steps)])


def _time_uncut(steps: Sequence[int], places: int) -> int:
    ends = [0] * places
    for own in sorted(steps, reverse=True):
        heapq.heapreplace(ends, ends[0] + own)
    return max(ends)


def _cut(steps: Sequence[int], places: int, most: int) -> tuple[int, int, int]:
    """The time, the launches and the steps of a leg, if the longest run has `most` legs."""
    length = ceil(max(steps) / most)
    count = max(most, ceil(sum([ceil(own / length) for own in steps]) / places))
    return count * (length + _STEPS_LOST), count, length


def _dealt(steps: Sequence[int], count: int, length: int) -> Iterator[list[Leg]]:
    """Dealt out to the launches in turn, no two legs of a run meet in one."""
    taken = [0] * len(steps)
    owners = [run for run, own in enumerate(steps) for _ in range(0, own, length)]
    for launch in range(count):
        legs = []
        for run in owners[launch::count]:
            legs.append(Leg(run, taken[run], min(length, steps[run] - taken[run])))
            taken[run] += length
        yield legs
