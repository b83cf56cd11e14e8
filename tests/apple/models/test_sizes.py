import pytest

from apple.data.schema import Schema
from apple.models.architecture import architecture
from apple.models.defaults import write_out
from apple.models.sizes import weights_of
from apple.recipe import RecipeChoices
from tests.support import patients

IMAGES = Schema(kind="image", classes=tuple("abcdefghij"), image_shape=(32, 32, 3))
DOCUMENTS = Schema.checked({"kind": "text", "task": "generate"})


@pytest.mark.parametrize(
    ("arch", "schema"),
    [
        *((arch, IMAGES) for arch in ("linear", "mlp", "cnn", "resnet", "vit")),
        ("mlp", patients.schema()),
        ("gated-conv", DOCUMENTS),
    ],
)
def test_the_estimate_is_near_the_weights_that_a_network_has(arch, schema):
    recipe = write_out(RecipeChoices(arch=arch, shards=7), schema, 1)
    real = 7 * sum(tensor.size for tensor in architecture(recipe, schema).blank().values())
    assert 0.75 < weights_of(recipe, schema) / real < 1.25
