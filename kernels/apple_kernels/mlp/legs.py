"""Share a chip's room evenly among more runs than it holds at once.

Twenty equal runs in fifteen places take as long as thirty would. Cut into thirds, they take four
launches of a third each. A run's whole state carries over, so the cuts change none of its bits.
"""

import heapq
from collections.abc import Sequence
from itertools import cycle, islice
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


def launches(steps: Sequence[int], places: int) -> list[list[Leg]]:
    """The legs of each launch, for runs of so many steps."""
    uncut = whole(steps)
    if len(steps) <= places:
        return [uncut]
    ends = [0] * places
    for leg in uncut:
        heapq.heapreplace(ends, ends[0] + leg.steps)

    def cut_into(most: int) -> tuple[int, int, int]:
        length = ceil(uncut[0].steps / most)
        count = max(most, ceil(sum(ceil(own / length) for own in steps) / places))
        return count * (length + _STEPS_LOST), count, length

    time, count, length = min(map(cut_into, range(2, _MOST_LEGS + 1)))
    if time >= max(ends):
        return [uncut]
    # Dealt out in turn, no two legs of a run meet in one launch.
    dealt: list[list[Leg]] = [[] for _ in range(count)]
    turns = cycle(range(count))
    for run, own in enumerate(steps):
        taken = 0
        for launch in sorted(islice(turns, ceil(own / length))):
            dealt[launch].append(Leg(run, taken, min(length, own - taken)))
            taken += length
    return dealt
