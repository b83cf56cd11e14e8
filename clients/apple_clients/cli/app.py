"""The table of commands."""

from collections.abc import Callable
from importlib import metadata
from typing import Annotated

import typer

from apple.api.base import Body
from apple_clients.cli import (
    backups,
    catalog,
    datasets,
    demo,
    erasures,
    events,
    exports,
    jobs,
    predictions,
    receipts,
    service,
    tokens,
    training,
    uploads,
    versions,
)
from apple_clients.cli.output import JsonCommand, JsonGroup, show

COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Start": [demo.demo, service.serve],
    "Data": [uploads.add, datasets.datasets, datasets.schema, datasets.sources, datasets.records],
    "Models": [
        training.train,
        predictions.predict,
        predictions.evaluate,
        versions.download,
        versions.models,
        versions.versions,
        versions.alias,
    ],
    "Forgetting": [
        erasures.forget,
        erasures.retire,
        erasures.erasures,
        training.successor,
        training.verify,
        datasets.lineage,
    ],
    "Operation": [jobs.jobs, jobs.cancel],
}

app = typer.Typer(cls=JsonGroup, add_completion=False, rich_markup_mode="markdown")
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(cls=JsonCommand, rich_help_panel=panel)(command)

token = typer.Typer(cls=JsonGroup, help="Create, list and revoke bearer tokens.")
token.command("create", cls=JsonCommand)(tokens.create)
token.command("list", cls=JsonCommand)(tokens.list_)
token.command("revoke", cls=JsonCommand)(tokens.revoke)
app.add_typer(token, name="token", rich_help_panel="Operation")

for module, panel in (
    (receipts, "Proof"),
    (catalog, "Models"),
    (exports, "Models"),
    (events, "Operation"),
    (backups, "Operation"),
):
    groups: dict[str, typer.Typer] = {}
    for words, command in module.COMMANDS.items():
        first, _, second = words.partition(" ")
        if second and first not in groups:
            groups[first] = typer.Typer(cls=JsonGroup)
            app.add_typer(groups[first], name=first, rich_help_panel=panel)
        (groups[first] if second else app).command(
            second or first, cls=JsonCommand, rich_help_panel=panel
        )(command)


class Release(Body):
    version: str


@app.callback(invoke_without_command=True)
def apple(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """APPLE is a model registry that can take data back out of a model, exactly.

    Commands talk to the server at APPLE_URL with APPLE_TOKEN. With no APPLE_URL they work on the
    folder APPLE_HOME (default ~/.apple).

    A REF is MODEL (its latest version), MODEL:3 or MODEL@alias.
    """
    if version:
        release = Release(version=metadata.version("apple-registry"))
        show(release, [f"apple {release.version}"])
        raise typer.Exit
    if context.invoked_subcommand is None:
        context.get_help()  # Typer prints it on the way.
