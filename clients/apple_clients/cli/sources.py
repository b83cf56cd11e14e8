"""apple sources and source"""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any

from click import UsageError
from rich.table import Table
from typer import Argument, Option

from apple.api.datasets import ChangedSource, Source
from apple.data.schema import id_key
from apple.errors import AppleError
from apple_clients.cli import arguments
from apple_clients.cli.confirmation import confirm
from apple_clients.cli.erasures import aftermath
from apple_clients.cli.output import View, count, say, show, show_list, some, table, warning
from apple_clients.cli.progress import watch_erasure
from apple_clients.client import Client


def sources(dataset: arguments.DatasetName) -> None:
    """List where a dataset's records came from."""
    with Client() as client:
        found = list(client.sources(dataset))
    show_list(found, _listing(found), f"{dataset} has no sources.")


def source(
    dataset: arguments.DatasetName,
    name: Annotated[str, Argument(help="The source's name.")],
    label: Annotated[str | None, Option(metavar="NAME", help="A new security label.")] = None,
    expires: Annotated[datetime | None, arguments.date("When to forget the source.")] = None,
    no_expiry: Annotated[bool, Option("--no-expiry", help="Take its expiry away.")] = False,
    yes: arguments.Yes = False,
) -> None:
    """Show a source, or change its label or its expiry."""
    if expires and no_expiry:
        raise UsageError("Give --expires or --no-expiry, not both.")
    change: dict[str, Any] = arguments.given(label=label)
    if expires or no_expiry:
        change["expires_at"] = expires
    with Client() as client:
        found = _find(client, dataset, name)
        if not change:
            show(found, [_listing([found])])
            return
        if not yes:
            _ask(client, dataset, found, label, expires)
        changed = client.change_source(dataset, name, **change, wait=False)
        if changed.erasure:
            changed.erasure = watch_erasure(client, changed.erasure)
    show(changed, _changed_view(changed))


def _find(client: Client, dataset: str, name: str) -> Source:
    for found in client.sources(dataset):
        if found.name == id_key(name):
            return found
    raise AppleError(f'{dataset} has no source "{name}". `apple sources {dataset}` lists them.')


def _ask(
    client: Client, dataset: str, found: Source, label: str | None, expires: datetime | None
) -> None:
    records = count(found.records, "record")
    if expires and expires <= datetime.now(UTC):
        effect = f"That date has passed, so {records} would be forgotten at once."
    elif label not in (None, found.label):
        effect = f"A new label takes {records} out of every model, until its next training."
    else:
        return
    plan = client.retire(dataset, sources=[found.name], dry_run=True)
    revoked = some([f"{each.model}:{each.version}" for each in plan.revoked])
    say([warning(f"{effect} It would revoke {revoked or 'no version'}.")], stderr=True)
    confirm(f"Change {found.name}?", "Nothing was changed")


def _changed_view(changed: ChangedSource) -> View:
    yield _listing([changed])
    if changed.erasure:
        yield from aftermath(changed.erasure)
        yield "The next `apple train` takes its records in under the new label."


def _listing(found: Iterable[Source]) -> Table:
    rows = [
        (
            each.name,
            each.label,
            each.records,
            "evaluation" if each.evaluation else "training",
            each.expires_at or "never",
        )
        for each in found
    ]
    return table(["source", "label", "records", "use", "expires"], rows)
