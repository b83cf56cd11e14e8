import math
from dataclasses import replace

import numpy as np
import pytest

from apple.graph.plan import Shard, Slice, plan
from apple.graph.schedule import schedule
from apple.models.defaults import write_out
from apple.recipe import RecipeChoices
from tests.support import patients

SCHEMA = patients.schema()
SHARD = Shard("internal", 0)
SLICES = [Slice(SHARD, position, bytes([position]), 1000) for position in range(5)]
MONTHLY = {"slice_by": {"column": "day"}}


def recipe(**choices):
    return write_out(RecipeChoices(**{"arch": "mlp", "epochs": 10} | choices), SCHEMA, 1)


def keys(slices, /, **choices):
    return [stage.key for chain in plan(recipe(**choices), SCHEMA, slices) for stage in chain]


@pytest.mark.parametrize("changed", range(5))
def test_a_change_in_one_slice_renames_its_stage_and_those_after_it(changed):
    others = [replace(s, key=b"other") if s.position == changed else s for s in SLICES]
    same = [one == other for one, other in zip(keys(SLICES), keys(others), strict=True)]
    assert same == [position < changed for position in range(5)]


def test_an_emptied_slice_keeps_its_stage_under_a_new_key():
    assert len(set(keys(SLICES[:4])) - set(keys(SLICES))) == 1
    assert (len(keys(SLICES[2:])), keys([])) == (3, [])


OTHER_SETTINGS = {
    "seed": 1,
    "slices": 6,
    "slice_by": MONTHLY["slice_by"],
    "arch": "linear",
    "hidden": (7,),
    "buckets": 7,
    "number_bits": (1,),
    "optimizer": "sgd",
    "learning_rate": 0.7,
    "weight_decay": 0.7,
    "batch_size": 7,
    "epochs": 7,
    "min_steps": 7,
}


def test_the_key_covers_every_setting_but_placement():
    assert set(recipe().model_dump()) - set(OTHER_SETTINGS) == {
        "schema_version",
        "shards",
        "place_by",
    }
    for name, value in OTHER_SETTINGS.items():
        assert not set(keys(SLICES)) & set(keys(SLICES, **{name: value})), name
    assert keys(SLICES) == keys(SLICES, shards=9, place_by="record")
    assert not set(keys(SLICES)) & set(keys(SLICES, shards="each"))


@pytest.mark.parametrize("choices", [{}, MONTHLY])
def test_slices_share_out_the_work_of_unsliced_training(choices):
    (chain,) = plan(recipe(**choices), SCHEMA, SLICES)
    orders = [schedule(recipe(**choices), stage).order_M for stage in chain]
    assert math.isclose(sum(map(len, orders)), 10 * 5000, rel_tol=1e-3)
    for stage, order in zip(chain, orders, strict=True):
        assert set(range(stage.seen - 1000, stage.seen)) <= set(order) <= set(range(stage.seen))


@pytest.mark.parametrize("choices", [{}, MONTHLY])
def test_no_schedule_depends_on_a_later_slice(choices):
    early, whole = (plan(recipe(**choices), SCHEMA, some)[0][1] for some in (SLICES[:2], SLICES))
    one, other = (schedule(recipe(**choices), stage) for stage in (early, whole))
    assert np.array_equal(one.order_M, other.order_M)
    assert np.array_equal(one.rates_T, other.rates_T)
