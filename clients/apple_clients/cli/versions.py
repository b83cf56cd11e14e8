"""apple models, versions, alias and download"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from click import UsageError
from rich.table import Table
from typer import Argument, Option

from apple.api.models import Model, Version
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
    show_list(found, model_table(found), "No models yet. `apple train` creates one.")


def model_table(found: Sequence[Model]) -> Table:
    rows = [
        (
            model.name,
            model.dataset,
            _recipe_summary(model.recipe),
            aliases_of(model),
            pairs_of(model.tags),
        )
        for model in found
    ]
    return table(["model", "dataset", "recipe", "aliases", "tags"], rows)


def aliases_of(model: Model) -> str:
    return ", ".join(
        f"{name}={version}" + (" (protected)" if name in model.protected_aliases else "")
        for name, version in model.aliases.items()
    )


def pairs_of(tags: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" if value else name for name, value in tags.items())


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
    empty = f"{model} has no versions yet. `apple train` builds one."
    show_list(found, version_table(found, with_model=False), empty)


def version_table(found: Sequence[Version], with_model: bool) -> Table:
    rows = [
        (
            f"{version.model}:{version.version}" if with_model else version.version,
            _status(version),
            version.records,
            version.digest and version.digest[:12],
            ", ".join(version.aliases),
            version.created_at,
            pairs_of(version.tags),
        )
        for version in found
    ]
    return table(["version", "status", "records", "digest", "aliases", "created", "tags"], rows)


def _status(version: Version) -> str:
    return version.status + (f", see {version.successor}" if version.successor else "")


def alias(
    ref: Reference,
    name: Annotated[str, Argument(help="Such as production.")],
    remove: Annotated[bool, Option("--remove", help="Remove it from the model.")] = False,
    protect: Annotated[
        bool | None, Option("--protect/--unprotect", help="Whether only an admin may change it.")
    ] = None,
    reason: Annotated[str | None, Option(help="Kept in the alias's history.")] = None,
) -> None:
    """Give a version a movable name. A forget moves it to the successor."""
    if remove and protect is not None:
        raise UsageError("Set the protection first, and remove the alias with a second command.")
    with Client() as client:
        if remove:
            named = client.remove_alias(Ref.parse(ref).model, name, reason=reason)
        else:
            named = client.alias(ref, name, protected=protect, reason=reason)
    state = "is removed. It was" if remove else "is"
    guard = " The name is protected." if named.protected else ""
    show(named, [f"{named.model}@{named.alias} {state} version {named.version}.{guard}"])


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
