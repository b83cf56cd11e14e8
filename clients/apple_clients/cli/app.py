"""The table of commands."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import Annotated

import typer

from apple.api.base import Body
from apple_clients.cli import (
    audits,
    backups,
    catalog,
    datasets,
    demo,
    erasures,
    events,
    exports,
    forgetting,
    jobs,
    predictions,
    privacy,
    receipts,
    samples,
    segments,
    service,
    sites,
    sources,
    students,
    tokens,
    training,
    tuning,
    uploads,
    versions,
)
from apple_clients.cli.output import JsonCommand, JsonGroup, show

# Each panel of the help, with its commands by their words.
COMMANDS: dict[str, Mapping[str, Callable[..., object]]] = {
    "Start": {"demo": demo.demo, "serve": service.serve},
    "Data": {
        "add": uploads.add,
        "datasets": datasets.datasets,
        "schema": datasets.schema,
        "sources": sources.sources,
        "source": sources.source,
        "records": datasets.records,
    },
    "Models": {
        "train": training.train,
        "predict": predictions.predict,
        "evaluate": predictions.evaluate,
        "sample": samples.sample,
        "download": versions.download,
        "models": versions.models,
        "versions": versions.versions,
        "alias": versions.alias,
        **catalog.COMMANDS,
        **exports.COMMANDS,
    },
    "Forgetting": {
        "forget": forgetting.forget,
        "retire": forgetting.retire,
        "lift": forgetting.lift,
        "erasures": erasures.erasures,
        "successor": training.successor,
    },
    "Students": students.COMMANDS,
    "Audits": audits.COMMANDS,
    "Federation": sites.COMMANDS,
    "Privacy": privacy.COMMANDS,
    "Segments": segments.COMMANDS,
    "Proof": {"verify": training.verify, "lineage": datasets.lineage, **receipts.COMMANDS},
    "Operation": {
        "worker": service.worker,
        "jobs": jobs.jobs,
        "cancel": jobs.cancel,
        "tune": tuning.tune,
        "token create": tokens.create,
        "token list": tokens.list_,
        "token revoke": tokens.revoke,
        **events.COMMANDS,
        **backups.COMMANDS,
    },
}

# The help of a first word that several commands share. Without one, it lists their second words.
GROUPS = {
    "receipt": "Get and verify the signed receipts of erasures.",
    "log": "List and verify the audit log.",
    "site": "Invite federated sites, and run one.",
    "webhook": "Send events to other systems.",
    "token": "Create, list and revoke bearer tokens.",
}


def _assemble() -> typer.Typer:
    root = typer.Typer(cls=JsonGroup, add_completion=False, rich_markup_mode="markdown")
    for panel, commands in COMMANDS.items():
        groups: dict[str, dict[str, Callable[..., object]]] = defaultdict(dict)
        for words, command in commands.items():
            first, _, second = words.partition(" ")
            if second:
                groups[first][second] = command
            else:
                root.command(first, cls=JsonCommand, rich_help_panel=panel)(command)
        for first, members in groups.items():
            group = typer.Typer(cls=JsonGroup, help=GROUPS.get(first, ", ".join(members)))
            for second, command in members.items():
                group.command(second, cls=JsonCommand)(command)
            root.add_typer(group, name=first, rich_help_panel=panel)
    return root


app = _assemble()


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
