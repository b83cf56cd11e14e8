import numpy as np
import pytest
import torch

from apple.errors import RecipeError
from apple.graph.plan import Shard, Slice, plan
from apple.models.defaults import write_out
from apple.models.dense.sparse import train_sparse
from apple.recipe import RecipeChoices, Segment
from apple.segments import costs
from apple.segments.proposal import Draft
from apple_kernels import mlp as kernel
from tests.support import patients
from tests.support.twins import DEVICES

SCHEMA = patients.schema()
ONE, OTHER = ({"pseudonym": digit * 32} for digit in "12")
WIDE = {"shard": 1, "hidden": [64]}


def recipe(base=None, **choices):
    named = choices if base else {"arch": "mlp", "shards": 3, "slices": 2} | choices
    return write_out(RecipeChoices(**named), SCHEMA, 1, base)


def keys(own):
    slices = [Slice(Shard("", index), 0, b"records", 4) for index in (-1, 0, 1)]
    return [chain[-1].key for chain in plan(own, SCHEMA, slices)]


def test_a_key_covers_the_shape_of_its_own_shard_and_nothing_else_of_a_reshaping():
    usual, wide = keys(recipe()), keys(recipe(hidden=[64]))
    shaped = recipe(segments=[WIDE], own_shards=[ONE], last_slices=[OTHER], data_in_view=True)
    assert keys(shaped) == [usual[0], usual[1], wide[2]]
    sparse = keys(recipe(segments=[{"shard": 0, "sparsity": 0.5}]))
    assert [new == old for new, old in zip(sparse, usual, strict=True)] == [True, False, True]


def test_what_an_amendment_keeps():
    shaped = recipe(segments=[WIDE], own_shards=[ONE], data_in_view=True)
    assert recipe(shaped, learning_rate=0.1).segments == shaped.segments
    for change in (
        {"shards": 5},
        {"seed": 1},
        {"arch": "trees"},
        {"data_in_view": False, "seed": 2},
    ):
        amended = recipe(shaped, **change)
        assert (amended.segments, amended.own_shards) == ((), shaped.own_shards)
        assert amended.data_in_view
    cleared = recipe(recipe(segments=[WIDE], own_shards=[ONE]), segments=[], own_shards=[])
    assert cleared.model_dump() == recipe().model_dump()


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"segments": [{"shard": 3}]}, "names shard 3"),
        ({"segments": [{"shard": -2}], "own_shards": [ONE]}, "names shard -2"),
        ({"segments": [WIDE], "shards": "each"}, "names shard 1"),
        ({"segments": [WIDE, WIDE]}, "has 2 segments"),
        ({"segments": [{"shard": 0, "hidden": [8, 8]}]}, "as many widths"),
        ({"own_shards": [ONE], "last_slices": [ONE]}, "named twice"),
        ({"arch": "trees", "sparsity": 0.5}, "use linear or mlp"),
    ],
)
def test_a_reshaping_that_does_not_fit_is_refused(choices, cause):
    with pytest.raises(RecipeError, match=cause):
        recipe(**choices)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("loss", ["cross_entropy", "squared_error"])
def test_a_sparse_stage_keeps_the_inputs_that_tell_and_zeroes_the_rest(device, loss):
    draw = torch.Generator().manual_seed(0)
    mlp = kernel.Mlp(8, (16,), 2 if loss == "cross_entropy" else 1, loss)
    inputs_ND = torch.randn(256, 8, generator=draw) + 3 * (torch.arange(8) == 0)
    values_N = inputs_ND[:, 2] - inputs_ND[:, 5]
    run = kernel.Run(
        torch.randn(mlp.size, generator=draw) / 4,
        inputs_ND,
        (values_N > 0).long() if loss == "cross_entropy" else values_N,
        torch.arange(256, dtype=torch.int32).repeat(8),
        torch.full((64,), 0.02),
    )
    (trained,) = train_sparse(mlp, 0.75, kernel.Optimizer("adam", 32, 0.01), [run], device)
    assert mlp.layers(trained.weights_P)[0][0].any(1).nonzero().ravel().tolist() == [2, 5]
    outputs_NC = kernel.forward(mlp, trained.weights_P, inputs_ND)
    assert np.corrcoef(outputs_NC[:, -1], values_N)[0, 1] > 0.9


def test_costs():
    slices = [Slice(Shard("", index), at, b"", 1 + 2 * at) for index in (0, 1) for at in (0, 1)]
    chains = plan(recipe(), SCHEMA, slices)
    stages = [stage for chain in chains for stage in chain]
    times = {(s.shard, s.position): time for s, time in zip(stages, (1, 2, 4, 8), strict=True)}
    one = costs.of_one_record(chains[:1], times)
    assert (one.stages, one.seconds) == ((2 + 3 * 1) / 4, (3 + 3 * 2) / 4)
    assert [costs.of_stages(stages, times, gpu).seconds for gpu in (False, True)] == [15, 12]


def test_a_small_source_comes_last_unless_there_is_one_slice():
    sliced, whole = Draft.of(recipe(), {}), Draft.of(recipe(slices=1), {})
    for draft in (sliced, whole):
        draft.protect("small", 0.01, None)
        draft.protect("large", 0.2, None)
    assert (sliced.own_shards, sliced.last_slices) == (["large"], ["small"])
    assert (whole.own_shards, whole.last_slices) == (["small", "large"], [])


def test_a_shard_that_harms_earns_no_width():
    draft = Draft.of(recipe(), {})
    draft.resize({0: -0.1, 1: -0.3, 2: -0.2})
    assert draft.segments == [Segment(shard=1, sparsity=0.5)]
