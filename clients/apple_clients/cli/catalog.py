"""apple describe, search, history, diff, card and gc"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from click import UsageError
from typer import Argument, Option

from apple.api.catalog import AliasChange, Collected, Diff, Share
from apple.api.models import Model, Status, Version
from apple_clients.cli.arguments import ModelName, Reference
from apple_clients.cli.output import View, count, headline, notes, show, show_list, some, table
from apple_clients.cli.progress import working
from apple_clients.cli.versions import aliases_of, model_table, pairs_of, version_table
from apple_clients.client import Client
from apple_clients.files import written_whole
from apple_clients.routes import Ref


def describe(
    name: Annotated[str, Argument(help="MODEL for the model itself, or MODEL:3 or MODEL@alias.")],
    description: Annotated[str | None, Option(metavar="TEXT", help="Set it.")] = None,
    tag: Annotated[list[str] | None, Option(metavar="NAME[=VALUE]", help="Set a tag.")] = None,
    untag: Annotated[list[str] | None, Option(metavar="NAME", help="Remove a tag.")] = None,
    alert_margin: Annotated[
        float | None, Option(help="How far a successor's score may fall without an alert.")
    ] = None,
) -> None:
    """Show or set the description and the tags of a model or a version."""
    of_model = Ref.parse(name).model == name
    if alert_margin is not None and not of_model:
        raise UsageError("--alert-margin is set on a model. Name it without a version.")
    tags = _tags(tag, bare="") | dict.fromkeys(untag or ())
    found: Model | Version
    with Client() as client:
        if description is None and alert_margin is None and not tags:
            found = client.model(name) if of_model else client.version(name)
        elif of_model:
            found = client.change_model(
                name, description=description, tags=tags, alert_margin=alert_margin
            )
        else:
            found = client.change_version(name, description=description, tags=tags)
    show(found, _description(found))


def _tags(given: list[str] | None, bare: str | None) -> dict[str, str | None]:
    """`bare` is the value of a tag that is given without one."""
    split = (pair.partition("=") for pair in given or ())
    return {name: value if sign else bare for name, sign, value in split}


def _description(found: Model | Version) -> View:
    if isinstance(found, Model):
        yield headline(found.name)
        facts = {"aliases": aliases_of(found), "alert margin": f"{found.alert_margin:g}"}
    else:
        yield headline(f"{found.model}:{found.version}")
        facts = {"status": found.status, "aliases": ", ".join(found.aliases)}
    if found.description:
        yield found.description
    facts = {"dataset": found.dataset, **facts, "tags": pairs_of(found.tags)}
    yield table([], [fact for fact in facts.items() if fact[1]])


def search(
    words: Annotated[list[str] | None, Argument(help="In a name, description or tag.")] = None,
    tag: Annotated[list[str] | None, Option(metavar="NAME[=VALUE]", help="Has this tag.")] = None,
    dataset: Annotated[str | None, Option(help="Is trained on this dataset.")] = None,
    versions: Annotated[bool, Option("--versions", help="Find versions, not models.")] = False,
    model: Annotated[str | None, Option(help="Find versions of this model.")] = None,
    status: Annotated[Status | None, Option(help="Find versions with this status.")] = None,
) -> None:
    """Find models or versions."""
    text, tags = " ".join(words or ()), _tags(tag, bare=None)
    with Client() as client:
        if versions or model or status:
            found = list(
                client.search_versions(text, tags=tags, dataset=dataset, model=model, status=status)
            )
            show_list(found, version_table(found, with_model=True), "No version matches.")
        else:
            models = list(client.search_models(text, tags=tags, dataset=dataset))
            show_list(models, model_table(models), "No model matches. --versions finds versions.")


def history(
    model: ModelName, alias: Annotated[str | None, Argument(help="By default, all.")] = None
) -> None:
    """List who changed a model's aliases, when and why, newest first."""
    with Client() as client:
        found = list(client.alias_history(model, alias))
    rows = [(c.at, c.alias, c.action, c.former, c.version, c.by, _why(c)) for c in found]
    listing = table(["when", "alias", "change", "from", "to", "by", "why"], rows)
    show_list(found, listing, "No such alias has been set. `apple alias` sets one.")


def _why(change: AliasChange) -> str | None:
    return change.reason if change.cause == "request" else change.cause


def diff(
    before: Annotated[str, Argument(help="MODEL (latest), MODEL:3 or MODEL@alias.")],
    after: Annotated[str, Argument(help="Another version on the same dataset.")],
) -> None:
    """Compare two versions: records, stages, recipe and scores."""
    with Client() as client:
        found = client.diff(before, after)
    show(found, _diff_view(found))


def _diff_view(found: Diff) -> View:
    data, stages, sides = found.data, found.stages, [found.before, found.after]
    yield headline(f"From {found.before} to {found.after}")
    gained, lost = (sum(share.records for share in own) for own in (data.gained, data.lost))
    yield f"Records: {data.shared:,} shared, {gained:,} gained, {lost:,} lost."
    yield (
        f"Stages: {stages.shared:,} shared, {stages.rebuilt:,} rebuilt, "
        f"{stages.added:,} added, {stages.dropped:,} dropped."
    )
    settings = [(s.name, json.dumps(s.before), json.dumps(s.after)) for s in found.recipe]
    for headings, rows in (
        (["source", "label", "records"], _shares("+", data.gained) + _shares("-", data.lost)),
        (["setting", *sides], settings),
        (["metric", *sides], [(m.name, m.before, m.after) for m in found.metrics]),
    ):
        if rows:
            yield from ("", table(headings, rows))


def _shares(sign: str, shares: Sequence[Share]) -> list[tuple[str, str | None, str]]:
    return [(s.source or "(erased or relabelled)", s.label, f"{sign}{s.records:,}") for s in shares]


def card(
    ref: Reference,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write it to a file.")
    ] = None,
) -> None:
    """Print a version's model card, in Markdown."""
    with Client() as client:
        made = client.card(ref)
    if output is None:
        return show(made, [made.markdown.rstrip()])
    with written_whole(output) as file:
        file.write(made.markdown.encode())
    return show(made, [f"Wrote the card of {made.model}:{made.version} to {output}."])


def gc(
    keep_last: Annotated[
        int | None, Option(metavar="N", help="Collect versions, but for each model's newest N.")
    ] = None,
    older_than: Annotated[
        float | None, Option(metavar="DAYS", help="Collect versions that are older.")
    ] = None,
    model: Annotated[str | None, Option(help="Only its versions, and its dataset.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be freed.")] = False,
) -> None:
    """Free the stages that no ready version uses. A version with an alias always stays."""
    with Client() as client, working("Collecting"):
        freed = client.gc(
            keep_last=keep_last, older_than_days=older_than, model=model, dry_run=dry_run
        )
    show(freed, _freed(freed))


def _freed(freed: Collected) -> View:
    parts = f"{count(freed.stages, 'stage')} and {count(freed.slices, 'slice')}"
    yield f"{'Would free' if freed.dry_run else 'Freed'} {count(freed.bytes, 'byte')}: {parts}."
    if freed.versions:
        yield f"{'Would collect' if freed.dry_run else 'Collected'} {some(freed.versions)}."
    yield from notes(
        f'"{name}" was left alone, since it has a job. Run this again when that has ended.'
        for name in freed.busy
    )


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command for command in (describe, search, history, diff, card, gc)
}
