"""apple log list and verify"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from apple.api.receipts import Entry, LogCheck
from apple_clients.cli.output import View, count, headline, show, show_list, table, warning
from apple_clients.cli.progress import working
from apple_clients.cli.proof_files import Key, read_file, read_key
from apple_clients.client import Client


def list_(
    last: Annotated[int, Option(metavar="N", min=1, max=1000, help="How many entries.")] = 100,
    everything: Annotated[bool, Option("--all", help="From the first entry on.")] = False,
) -> None:
    """List the latest writes and downloads."""
    with Client() as client:
        found = list(client.log()) if everything else client.log_tail(last)
    rows = [(one.number, one.at, one.actor, one.action, _details(one)) for one in found]
    listing = table(["entry", "at", "actor", "action", "details"], rows)
    show_list(found, listing, "Nothing has happened yet.")


def _details(entry: Entry) -> str:
    if entry.details is None:
        return f"damaged: {entry.body}"
    return " ".join(
        f"{name}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in entry.details.items()
        if value is not None
    )


def verify(
    receipts: Annotated[
        list[Path] | None,
        Argument(metavar="[RECEIPT...]", help="Receipts that you hold, as further anchors."),
    ] = None,
    key: Annotated[str | None, Key] = None,
) -> None:
    """Check the log's hash chain, and hold it to the receipts. Exits with 1 if it was changed."""
    held, public_key = map(read_file, receipts or ()), None if key is None else read_key(key)
    with Client() as client, working("Checking the log"):
        check = client.verify_log(*held, key=public_key)
    show(check, _check_view(check))
    if not check.ok:
        raise Exit(1)


def _check_view(check: LogCheck) -> View:
    if check.fault:
        yield warning(check.fault)
        return
    yield headline(f"The log's chain of {count(check.entries, 'entry', 'entries')} is whole.")
    if check.anchored:
        yield f"Signed receipts vouch for it up to entry {check.anchored}."
    if check.anchored < check.entries:
        yield f"No receipt vouches yet for the entries from {check.anchored + 1} on."
