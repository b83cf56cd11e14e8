"""A backbone as a setting of a recipe. Nothing here opens its files."""

import os
import re
from pathlib import Path

from apple.data.schema import Schema
from apple.errors import BackboneError
from apple.recipe import Backbone, Recipe, Settings

FOLDERS = "APPLE_BACKBONES"
NONE = "none"
_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")


def backbone_settings(schema: Schema, named: Settings) -> Settings:
    """What an architecture adds to its defaults, to take a backbone when one is named."""
    if not named.get("backbone") or schema.kind == "table":
        return {}
    return {"backbone": named["backbone"], **({"resolution": 0} if schema.image_shape else {})}


def chosen_backbone(choice: Backbone, former: Backbone | None) -> Backbone:
    """Naming a model's backbone again keeps its pin, unless another revision is asked for."""
    choice = choice.model_copy(update={"name": _short_name(choice.name)})
    if former and former.name == choice.name and not choice.digest:
        return former if choice.revision in (None, former.revision) else choice
    return choice


def pinned(recipe: Recipe) -> Backbone:
    if not (recipe.backbone and recipe.backbone.digest and recipe.backbone.width):
        raise BackboneError("The recipe has no pinned backbone. A training pins it.")
    return recipe.backbone


def out_of_scope(backbone: Backbone) -> str:
    """What receipts and model cards say of it."""
    return (
        f"The backbone {backbone} (digest {str(backbone.digest)[:16]}) was trained elsewhere. Its "
        "own training data is out of scope: no erasure reaches what it learnt there."
    )


def folder_of(name: str) -> Path | None:
    """Where a folder of this name would lie. None on a machine that allows no folders."""
    root = _root()
    return root / name if root and _NAME.fullmatch(name) else None


def _short_name(typed: str) -> str:
    """A folder is known by its path below the allowed one, which is the same on any machine."""
    name, path, root = typed, Path(os.path.normpath(typed)), _root()
    for top in (root, root.resolve()) if root else ():
        if path.is_relative_to(top):
            name = path.relative_to(top).as_posix()
    if not _NAME.fullmatch(name):
        raise BackboneError(
            f'"{typed}" is neither a name on the Hugging Face hub, such as facebook/dinov2-small, '
            f"nor a folder below the registry's {FOLDERS}. For a folder, start the registry with "
            f"{FOLDERS} set to the folder above it, and name it with letters, digits and . _ -"
        )
    return name


def _root() -> Path | None:
    folder = os.environ.get(FOLDERS)
    return Path(os.path.normpath(Path(folder).expanduser().absolute())) if folder else None
