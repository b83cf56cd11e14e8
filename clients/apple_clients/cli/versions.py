"""apple models, versions, alias and download"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from apple.api.models import Version
from apple.recipe import Recipe
from apple_clients.cli.arguments import ModelName, Reference
from apple_clients.cli.output import count, show, show_list, table
from apple_clients.cli.progress import working
from apple_clients.client import Client
from apple_clients.routes import Ref


def models() -> None:
    """List the models."""
    with Client() as client:
        found = list(client.models())
    rows = [
        (
            model.name,
            model.dataset,
            _recipe_summary(model.recipe),
            ", ".join(f"{name}={version}" for name, version in model.aliases.items()),
        )
        for model in found
    ]
    listing = table(["model", "dataset", "recipe", "aliases"], rows)
    show_list(found, listing, "No models yet. `apple train` creates one.")


def _recipe_summary(recipe: Recipe) -> str:
    shards = "a shard" if recipe.shards == "each" else count(recipe.shards, "shard")
    slices = count(recipe.slices, "slice")
    if recipe.slice_by:
        slices = f"slices by {recipe.slice_by.unit} of {recipe.slice_by.column}"
    return f"{recipe.arch}, {shards} by {recipe.place_by}, {slices}"


def versions(model: ModelName) -> None:
    """List a model's versions, newest first."""
    with Client() as client:
        found = list(client.versions(model))
    rows = [
        (
            version.version,
            _status(version),
            version.records,
            version.digest and version.digest[:12],
            ", ".join(version.aliases),
            version.created_at,
        )
        for version in found
    ]
    listing = table(["version", "status", "records", "digest", "aliases", "created"], rows)
    show_list(found, listing, f"{model} has no versions yet. `apple train` builds one.")


def _status(version: Version) -> str:
    return version.status + (f", see {version.successor}" if version.successor else "")


def alias(
    ref: Reference,
    name: Annotated[str, Argument(help="Such as production.")],
    remove: Annotated[bool, Option("--remove", help="Remove it from the model.")] = False,
) -> None:
    """Give a version a movable name. A forget moves it to the successor."""
    with Client() as client:
        named = (
            client.remove_alias(Ref.parse(ref).model, name) if remove else client.alias(ref, name)
        )
    state = "is removed. It was" if remove else "is"
    show(named, [f"{named.model}@{named.alias} {state} version {named.version}."])


def download(
    ref: Reference,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")],
) -> None:
    """Write a version as one safetensors file, with all that prediction needs."""
    with Client() as client, working("Downloading"):
        version = client.version(ref)
        # By number, so that the file is the version described even if the alias moves meanwhile.
        pinned = f"{version.model}:{version.version}"
        written = client.download(pinned, output)
    show(version, [f"Wrote {pinned} to {output} ({count(written.stat().st_size, 'byte')})."])
