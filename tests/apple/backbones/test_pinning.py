import json
import shutil

import pytest
import safetensors.numpy

from apple.backbones import files
from apple.backbones.network import load
from apple.data.schema import Column, Schema
from apple.errors import AppleError, BackboneError, RecipeError
from apple.models.defaults import write_out
from apple.recipe import Backbone, RecipeChoices

IMAGES = Schema(kind="image", classes=("a", "b"), image_shape=(8, 8, 3))
TEXTS = Schema(kind="text", classes=("a", "b"), text_column="text")
TABLE = Schema(classes=("a", "b"), columns=(Column(name="x", type="number"),))


def pinned(base=None, schema=IMAGES, **choices):
    choices = choices if base else {"arch": "mlp", **choices}
    return files.pin(write_out(RecipeChoices(**choices), schema, 1, base), schema)


@pytest.fixture
def own(folders, request):
    """A copy of the ViT to damage."""
    return shutil.copytree(folders / "vit", folders / f"copy-{abs(hash(request.node.name))}")


def test_a_folder_is_pinned_by_its_digest_and_not_by_its_path(folders):
    recipe = pinned(backbone=str(folders / "vit"))
    assert recipe == pinned(backbone="vit") == pinned(**recipe.model_dump())
    assert (recipe.backbone.name, recipe.backbone.revision) == ("vit", None)
    assert recipe.backbone.digest != pinned(backbone="dinov2").backbone.digest


def test_only_folders_below_the_setting_are_allowed(folders, tmp_path, monkeypatch):
    outside = shutil.copytree(folders / "vit", tmp_path / "vit")
    for name in (str(outside), f"{folders}/../{folders.name}x/vit", f"../{folders.name}/vit"):
        with pytest.raises(BackboneError, match="APPLE_BACKBONES"):
            write_out(RecipeChoices(arch="mlp", backbone=name), IMAGES, 1)
    recipe = pinned(backbone="vit")
    monkeypatch.delenv("APPLE_BACKBONES")
    with pytest.raises(BackboneError, match="a folder that this machine lacks"):
        files.fetch(recipe)


@pytest.mark.parametrize("file", ["config.json", "preprocessor_config.json", "model.safetensors"])
def test_changed_bytes_are_refused_even_if_the_backbone_is_named_again(own, file):
    recipe = pinned(backbone=own.name)
    (own / file).write_bytes((own / file).read_bytes() + b" ")
    for again in (lambda: pinned(recipe, backbone=own.name), lambda: load(recipe.backbone, 0)):
        with pytest.raises(BackboneError, match=f"have changed.*{recipe.backbone.digest[:16]}"):
            again()


def _edit_config(folder, **fields):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def _drop_a_tensor(folder):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    del tensors[next(name for name in tensors if "cls_token" in name)]
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "no model.safet"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "damaged"),
        (lambda f: (f / "config.json").write_text("[]"), "does not give its type"),
        (lambda f: _edit_config(f, model_type="homemade"), 'of the type "homemade"'),
        (lambda f: _edit_config(f, intermediate_size=8), "do not fit together"),
        (_drop_a_tensor, "lack embeddings.cls_token"),
    ],
)
def test_a_backbone_that_cannot_be_used_is_refused_with_the_cause(own, damage, cause):
    damage(own)
    with pytest.raises(BackboneError, match=cause):
        load(pinned(backbone=own.name).backbone, 0)


def test_code_that_comes_with_a_backbone_is_not_run(own):
    (own / "custom.py").write_text("raise SystemExit")
    _edit_config(own, auto_map={"AutoModel": "custom.Model", "AutoConfig": "custom.Config"})
    assert type(load(pinned(backbone=own.name).backbone, 0).body).__name__ == "ViTModel"


@pytest.mark.parametrize(
    ("schema", "choices", "cause"),
    [
        (IMAGES, {"backbone": "bert"}, "reads the kind text"),
        (IMAGES, {"backbone": "vit", "resolution": 10}, "such as 12"),
        (IMAGES, {"backbone": "resnet", "arch": "lora"}, "no attention layer"),
        (IMAGES, {"arch": "lora"}, "lora adapts a backbone"),
        (IMAGES, {"resolution": 32}, "no setting resolution"),
        (TEXTS, {}, "needs a backbone"),
        (TABLE, {"backbone": "vit"}, "no setting backbone"),
    ],
)
def test_a_recipe_that_does_not_fit_its_backbone_is_refused(folders, schema, choices, cause):
    with pytest.raises(RecipeError, match=cause):
        pinned(schema=schema, **choices)


def test_another_backbone_resets_what_was_tuned_and_another_head_keeps_the_backbone(folders):
    tuned = pinned(backbone="vit", resolution=8, learning_rate=0.5, shards=2)
    assert pinned(tuned, backbone="vit") == tuned
    assert pinned(tuned, backbone="resnet") == pinned(backbone="resnet", shards=2)
    assert pinned(tuned, backbone="none") == pinned(shards=2)
    assert pinned(tuned, arch="lora") == pinned(arch="lora", backbone="vit", resolution=8, shards=2)
    assert pinned(tuned, arch="cnn").backbone is None


def test_a_backbone_that_has_left_the_cache_is_not_fetched_by_a_forget(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    backbone = Backbone(name="facebook/dinov2-small", revision="0" * 40, digest="0" * 64)
    with pytest.raises(BackboneError, match="cache any more"):
        load(backbone, 0)


def test_without_the_extra_the_error_says_how_to_get_it(folders, monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda _: None)
    with pytest.raises(AppleError, match=r"pip install '\.\[backbones\]'"):
        pinned(backbone="vit")
