"""Stored models depend on these values, so no release may change them."""

import hashlib

import pytest

from apple.data.options import ReadOptions
from apple.data.reading import File, read_records
from apple.graph.placement import shards_of, slices_of
from apple.graph.plan import Shard, Slice, plan
from apple.models.features import encode
from apple.recipe import Recipe
from apple.streams import Stream
from tests.support import patients

SCHEMA = patients.schema()
RECIPE = Recipe(
    schema_version=1,
    seed=3,
    shards=20,
    place_by="subject",
    slices=5,
    slice_by=None,
    arch="mlp",
    hidden=(8,),
    buckets=64,
    number_bits=(0, 3),
    optimizer="adam",
    learning_rate=0.01,
    weight_decay=0.1,
    batch_size=32,
    epochs=2,
    min_steps=0,
)


@pytest.fixture
def rows(tmp_path):
    file = File.at(patients.write(tmp_path / "north", patients.visits(6)))
    return next(read_records([file], SCHEMA, ReadOptions(), purpose="add"))


def test_placement(rows):
    assert shards_of(rows, RECIPE, SCHEMA).tolist() == [12, 1, 1, 1, 1, 1]
    assert slices_of(rows, RECIPE, SCHEMA).tolist() == [2.0, 0.0, 0.0, 0.0, 0.0, 0.0]


def test_features(rows):
    inputs = encode(rows, RECIPE, SCHEMA).inputs_ND
    assert hashlib.sha256(inputs.tobytes()).hexdigest()[:16] == "c914f925e7d82b6b"


def test_stage_keys():
    (chain,) = plan(RECIPE, SCHEMA, [Slice(Shard("internal", 2), 1, b"records", 4)])
    assert chain[-1].key.hex()[:16] == "35ff2ff1d7517689"


def test_random_streams():
    assert Stream("order", 0, 1, 2).cycle(4, 10).tolist() == [1, 0, 3, 2, 1, 2, 3, 0, 1, 3]
