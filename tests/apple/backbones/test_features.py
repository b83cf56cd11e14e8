import numpy as np
import pyarrow as pa
import pytest

from apple.backbones import batches, features
from apple.backbones.files import fetch, pin
from apple.data.schema import Schema
from apple.errors import BackboneError
from apple.models.defaults import write_out
from apple.recipe import RecipeChoices
from tests.support.backbones import WORDS
from tests.support.twins import DEVICES

IMAGES = Schema(kind="image", classes=("a", "b"), image_shape=(9, 7, 1))
TEXTS = Schema(kind="text", classes=("a", "b"), text_column="text")


def pinned(name, schema, **settings):
    return pin(write_out(RecipeChoices(arch="mlp", backbone=name, **settings), schema, 1), schema)


def some_rows(schema, count):
    random = np.random.default_rng(0)
    if schema.kind == "text":
        # From none to more than the backbone reads.
        texts = [" ".join(random.choice(WORDS, 3 * length % 50)) for length in range(count)]
        return pa.table({"text": texts})
    size = int(np.prod(schema.image_shape))
    return pa.table(
        {"image": pa.array([random.bytes(size) for _ in range(count)], pa.binary(size))}
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["vit", "dinov2", "resnet", "bert"])
def test_a_records_features_do_not_depend_on_its_company(folders, name, device):
    schema, count = TEXTS if name == "bert" else IMAGES, 16 if device == "cpu" else 400
    recipe, rows = pinned(name, schema), some_rows(schema, count)
    whole = features.of(rows, recipe, schema, device)
    assert whole.shape == (count, 32)
    assert len(np.unique(whole, axis=0)) > 0.9 * count
    np.testing.assert_allclose(np.square(whole).mean(1), 1, rtol=1e-4)

    order = np.random.default_rng(1).permutation(count)
    for chosen in (order, order[: count // 3], [5], [0], [7, 3, 7]):
        again = features.of(rows.take(chosen), recipe, schema, device)
        assert again.tobytes() == whole[chosen].tobytes()
    # A model that a GPU has trained answers on the CPU.
    np.testing.assert_allclose(features.of(rows[:4], recipe, schema), whole[:4], atol=0.1)


def test_a_record_keeps_its_position_and_its_shape_in_any_batch():
    def forward(inputs_BL):
        assert len(inputs_BL) == 8
        shape_B = np.full(8, inputs_BL.shape[1])
        return np.stack([inputs_BL.sum(1), np.arange(8), shape_B], 1).astype(np.float32)

    records = [np.full(2 + value % 3, value) for value in range(60)]
    whole = batches.apply(forward, records, 8, 3)
    assert whole[:, 0].tolist() == [record.sum() for record in records]
    assert set(whole[:, 1]) == set(range(8))
    for chosen in (np.random.default_rng(0).permutation(60)[:25], [41], [9, 9, 2]):
        again = batches.apply(forward, [records[index] for index in chosen], 8, 3)
        assert (again == whole[chosen]).all()


@pytest.mark.parametrize("name", ["vit", "dinov2", "resnet", "bert"])
def test_a_gpus_batches_and_padding_give_the_same_features(folders, monkeypatch, name):
    from apple.backbones import computing

    schema = TEXTS if name == "bert" else IMAGES
    recipe, rows = pinned(name, schema), some_rows(schema, 20)
    singly = features.of(rows, recipe, schema)
    monkeypatch.setitem(computing.BATCH, "cpu", 8)
    together = features.of(rows, recipe, schema)
    np.testing.assert_allclose(together, singly, atol=1e-3)
    assert features.of(rows.take([11, 4]), recipe, schema).tobytes() == together[[11, 4]].tobytes()


def test_only_the_rows_that_lack_the_column_are_computed(folders):
    recipe, rows = pinned("vit", IMAGES), some_rows(IMAGES, 6)
    marks = np.arange(3 * 32, dtype=np.float32).reshape(3, 32)
    cached = rows[:3].append_column(
        features.column(recipe, IMAGES, "cpu"), features.as_column(marks)
    )
    mixed = pa.concat_tables([cached, rows[3:]], promote_options="default")
    computed = features.of(rows, recipe, IMAGES)
    assert (features.of(mixed[1:], recipe, IMAGES) == [*marks[1:], *computed[3:]]).all()
    assert (features.of(mixed[4:], recipe, IMAGES) == computed[4:]).all()

    lower = pinned("vit", IMAGES, resolution=8)
    assert (features.of(cached, lower, IMAGES) == features.of(rows[:3], lower, IMAGES)).all()
    assert not np.allclose(features.of(rows, lower, IMAGES), computed, atol=0.01)


def test_scores_may_use_the_features_of_another_device_and_training_may_not(folders, monkeypatch):
    recipe, rows = pinned("vit", IMAGES), some_rows(IMAGES, 2)
    marks = np.ones((2, 32), np.float32)
    with monkeypatch.context() as patch:
        patch.setattr(features, "fingerprint", lambda *_: "another machine")
        name = features.column(recipe, IMAGES, "cpu")
    cached = rows.append_column(name, features.as_column(marks))
    assert (features.of(cached, recipe, IMAGES) == features.of(rows, recipe, IMAGES)).all()
    relabelled = features.from_any_device(cached, recipe, IMAGES)
    assert (features.of(relabelled, recipe, IMAGES) == marks).all()


def test_minilm_comes_from_the_hub_and_knows_what_is_alike():
    try:
        recipe = pinned("sentence-transformers/all-MiniLM-L6-v2", TEXTS)
    except BackboneError as error:
        if "hub" not in str(error):
            raise
        pytest.skip(str(error))
    assert (len(recipe.backbone.revision), recipe.backbone.width) == (40, 384)
    assert pinned(str(recipe.backbone), TEXTS) == recipe
    fetch(recipe)
    texts = ["A cat sat on the mat.", "The kitten rests on a rug.", "Bond yields fell sharply."]
    cat, kitten, bonds = features.of(pa.table({"text": texts}), recipe, TEXTS) / np.sqrt(384)
    assert cat @ kitten > 0.5 > 0.2 > cat @ bonds
