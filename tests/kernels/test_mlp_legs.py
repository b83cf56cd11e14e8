import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from apple_kernels.mlp import legs


@settings(derandomize=True, max_examples=100, deadline=None)
@given(some.lists(some.integers(1, 3000), min_size=1, max_size=40), some.integers(1, 33))
def test_each_run_takes_each_of_its_steps_once_and_in_order(steps, places):
    taken = [0] * len(steps)
    for launch in legs.launches(steps, places):
        assert len({leg.run for leg in launch}) == len(launch) > 0
        for leg in launch:
            assert leg.taken == taken[leg.run]
            assert leg.steps > 0
            taken[leg.run] += leg.steps
    assert taken == steps


def test_twenty_runs_in_fifteen_places_take_four_thirds_of_one():
    launches = legs.launches([900] * 20, 15)
    assert [[leg.steps for leg in launch] for launch in launches] == [[300] * 15] * 4


@pytest.mark.parametrize("steps", [[900] * 15, [900] * 30, [5] * 20, [900, *[50] * 40]])
def test_runs_stay_whole_where_cuts_gain_nothing(steps):
    assert list(legs.launches(steps, 15)) == [legs.whole(steps)]
