from types import SimpleNamespace

import pytest

from apple_server.graph.launches import launches


def shards(*sizes):
    chains = ([SimpleNamespace(seen=size)] for size in sizes)
    return [SimpleNamespace(chain=chain, missing=chain) for chain in chains]


@pytest.mark.parametrize(
    ("gpus", "room", "expected"),
    [
        (1, 100, [[9, 5, 4, 3, 2]]),
        (1, 8, [[9], [5], [4, 3], [2]]),
        (2, 100, [[9, 3], [5, 4, 2]]),
        (2, 11, [[9], [3], [5, 4, 2]]),
        (8, 100, [[9], [5], [4], [3], [2]]),
    ],
)
def test_shards_are_spread_over_the_gpus_in_launches_that_fit(gpus, room, expected):
    made = launches(shards(9, 5, 4, 3, 2), gpus, room)
    assert [[shard.chain[0].seen for shard in group] for group in made] == expected
