import pytest

from benchmarks.accuracy import score
from benchmarks.public_data import adult, diabetes, mnist


@pytest.mark.parametrize(
    ("dataset", "recipe", "floor"),
    [
        (adult, {}, 0.85),
        (diabetes, {}, 0.575),
        (mnist, {"shards": 1}, 0.975),
        (mnist, {"shards": 20}, 0.94),
    ],
)
def test_the_default_recipe_is_accurate(client, shared_data, tmp_path, dataset, recipe, floor):
    assert score(client, "data", dataset(shared_data, tmp_path), **recipe).accuracy >= floor
