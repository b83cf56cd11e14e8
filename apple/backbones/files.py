"""Finding a backbone's files, fetching them from the hub, and pinning them by their digest.

Only `pin` and `fetch` use the network, so neither a forget nor a prediction ever waits for it.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from apple.backbones.choice import FOLDERS, folder_of, pinned
from apple.backbones.families import CONFIG, PREPARATION, WEIGHTS, Config
from apple.data.schema import Schema
from apple.errors import BackboneError, RecipeError
from apple.recipe import Backbone, Recipe


@dataclass(frozen=True)
class Files:
    """All that is ever read of a backbone. It is built from these very bytes."""

    config: Config
    preparation: bytes
    weights: bytes
    digest: str


def require_extra() -> None:
    if not find_spec("transformers"):
        raise BackboneError(
            "A backbone needs transformers, which is not installed. "
            "Run `pip install '.[backbones]'` in APPLE's checkout."
        )


def pin(recipe: Recipe, schema: Schema) -> Recipe:
    """The recipe with its backbone's revision, digest and width. A pin that it has must hold."""
    if not (backbone := recipe.backbone):
        return recipe
    require_extra()
    folder = folder_of(backbone.name)
    if backbone.revision or not (backbone.digest or (folder and folder.is_dir())):
        # The hub's cache keeps each commit in a folder of its name.
        commit = _on_hub(backbone, CONFIG, download=True).parent.name
        backbone = backbone.model_copy(update={"revision": commit})
    files = read(backbone, download=True)
    _check_fit(files.config, backbone.name, recipe, schema)
    found = backbone.model_copy(update={"digest": files.digest, "width": files.config.width})
    return recipe.model_copy(update={"backbone": found})


def fetch(recipe: Recipe) -> None:
    """Brings the pinned backbone to this machine, if the recipe has one."""
    if recipe.backbone:
        read(pinned(recipe), download=True)


def read(backbone: Backbone, download: bool = False) -> Files:
    require_extra()
    if backbone.revision:
        files = _read(backbone, lambda file: _on_hub(backbone, file, download))
    else:
        files = _read(backbone, lambda file: _in_folder(backbone, file))
    if backbone.digest not in (None, files.digest):
        remedy = (
            "Delete it from the Hugging Face cache, and `apple train` fetches it again."
            if backbone.revision
            else "Put the former files back. Other files need a folder of another name."
        )
        raise BackboneError(
            f"The files of the backbone {backbone} have changed: their digest is "
            f"{files.digest[:16]}, and the recipe pins {str(backbone.digest)[:16]}. {remedy}"
        )
    return files


def _read(backbone: Backbone, path_of: Callable[[str], Path]) -> Files:
    try:
        described = path_of(CONFIG).read_bytes()
        config = Config.read(backbone.name, described)  # refuses before the weights are fetched
        preparation = path_of(PREPARATION[config.family.kind]).read_bytes()
        weights = path_of(WEIGHTS).read_bytes()
    except OSError as error:
        raise BackboneError(f"The backbone {backbone} cannot be read: {error.strerror}.") from None
    parts = (hashlib.sha256(part).digest() for part in (described, preparation, weights))
    return Files(config, preparation, weights, hashlib.sha256(b"".join(parts)).hexdigest())


def _in_folder(backbone: Backbone, file: str) -> Path:
    folder = folder_of(backbone.name)
    if not (folder and folder.is_dir()):
        raise BackboneError(
            f"The backbone {backbone} is a folder that this machine lacks. "
            f"Put it below the folder that {FOLDERS} names."
        )
    if not (folder / file).is_file():
        raise _lacking(backbone, file)
    return folder / file


def _on_hub(backbone: Backbone, file: str, download: bool) -> Path:
    from huggingface_hub import errors, hf_hub_download

    try:
        # For a commit that it holds, the hub's client asks the network nothing.
        found = hf_hub_download(
            backbone.name, file, revision=backbone.revision, local_files_only=not download
        )
    except errors.RemoteEntryNotFoundError:
        raise _lacking(backbone, file) from None
    except (errors.HfHubHTTPError, errors.HFValidationError) as error:
        raise BackboneError(
            f"{backbone} is no folder below {FOLDERS}, and the Hugging Face hub does not give it "
            f"({type(error).__name__}). Check the name and the revision. A private model needs "
            "HF_TOKEN."
        ) from None
    # The client's own errors of the network differ from release to release.
    except Exception as error:
        remedy = (
            f"and the hub refuses it or cannot be reached ({type(error).__name__}). "
            "Check the name, the revision and the network."
            if download
            else "any more. `apple train` fetches it again."
        )
        raise BackboneError(
            f"The backbone {backbone} is not in this machine's Hugging Face cache {remedy}"
        ) from None
    return Path(found)


def _lacking(backbone: Backbone, file: str) -> BackboneError:
    return BackboneError(
        f"The backbone {backbone} has no {file}. It needs {CONFIG}, "
        f"{' or '.join(PREPARATION.values())}, and all its weights in one {WEIGHTS}."
    )


def _check_fit(config: Config, name: str, recipe: Recipe, schema: Schema) -> None:
    if config.family.kind != schema.kind:
        raise RecipeError(
            f"The backbone {name} reads the kind {config.family.kind}, and the dataset is of the "
            f"kind {schema.kind}. Choose another backbone."
        )
    if recipe.rank and not config.family.attends:
        raise RecipeError(
            f"The backbone {name} has no attention layer for lora to adapt. "
            "Choose a transformer, or put --arch mlp on this one."
        )
    patch = config.fields.get("patch_size")
    if isinstance(patch, int) and recipe.resolution % patch:
        raise RecipeError(
            f"The backbone {name} cuts images into patches of {patch} pixels. Choose a resolution "
            f"that is a multiple of that, such as {patch * (recipe.resolution // patch + 1)}."
        )
