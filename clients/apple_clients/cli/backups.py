"""apple backup, backups and restore"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import click
from typer import Argument, Option

from apple.api.backups import Restored
from apple.errors import AppleError
from apple_clients.cli.output import View, count, headline, show, show_list, some, table, warning
from apple_clients.client import Client
from apple_clients.files import unreadable

PassphraseFile = Annotated[
    Path | None,
    Option(help="Its first line is the passphrase. Else APPLE_BACKUP_PASSPHRASE, or a prompt."),
]


def backup(
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")],
    name: Annotated[
        str | None, Option(help="What receipts call it. By default, the file's name.")
    ] = None,
    passphrase_file: PassphraseFile = None,
) -> None:
    """Write a whole, encrypted copy of the registry, which may be in use."""
    passphrase = _passphrase(passphrase_file, new=True)
    with Client() as client:
        made = client.backup(output, passphrase, name)
    advice = (
        f"No forget reaches it. Once you have deleted it: `apple backups --destroyed {made.id}`"
    )
    show(made, [headline(f"Wrote backup {made.id} to {output}."), advice])


def backups(
    destroyed: Annotated[
        int | None,
        Option(min=1, metavar="ID", help="Record that no copy of this backup is left."),
    ] = None,
) -> None:
    """List the backups, or record that one was destroyed."""
    with Client() as client:
        if destroyed:
            gone = client.mark_backup_destroyed(destroyed)
            show(gone, [f"Backup {gone.id} counts as destroyed. Later receipts do not name it."])
            return
        found = list(client.backups())
    rows = [(one.id, one.name, one.created_at, one.created_by, one.destroyed_at) for one in found]
    listing = table(["backup", "name", "made", "by", "destroyed"], rows)
    show_list(found, listing, "No backups. `apple backup -o FILE` makes one.")


def restore(
    file: Annotated[Path, Argument(help="What `apple backup` wrote.")],
    journal: Annotated[
        Path | None, Option(help="The registry's newest journal. By default, APPLE_JOURNAL.")
    ] = None,
    without_journal: Annotated[
        bool,
        Option(
            "--without-journal",
            help="Accept that the journal is lost: all that was forgotten since the backup comes "
            "back, revoked tokens work again, and version numbers are given out again.",
        ),
    ] = False,
    passphrase_file: PassphraseFile = None,
) -> None:
    """Restore a backup into an empty APPLE_HOME, and forget again what was forgotten since."""
    passphrase = _passphrase(passphrase_file, new=False)
    restored = Client.restore(file, passphrase, journal=journal, without_journal=without_journal)
    show(restored, _restored_view(restored))
    if restored.unfinished:
        raise click.exceptions.Exit(1)


def _restored_view(restored: Restored) -> View:
    made = f"{restored.backup.created_at.astimezone():%Y-%m-%d %H:%M}"
    yield headline(f"Restored backup {restored.backup.id} of {made} into {restored.home}.")
    if restored.journal:
        yield f"Applied {restored.journal}, with {count(len(restored.erasures), 'erasure')}."
    else:
        yield warning(
            "No journal was applied. Before you serve this registry, repeat every forget, change "
            f"of label and revocation of a token since {made}."
        )
    for dataset, records in restored.lost_records.items():
        yield f'Added to "{dataset}" after the backup, and lost: {count(records, "record")}.'
    if restored.lost_versions:
        yield f"Made after the backup, and lost: {some(restored.lost_versions)}."
    for erasure in restored.unfinished:
        yield warning(f"Erasure {erasure} has not ended. `apple erasures {erasure}` says why.")


def _passphrase(file: Path | None, new: bool) -> str:
    """Never an argument, which other users and the shell's history would see."""
    if file:
        try:
            return file.read_text("utf-8-sig").partition("\n")[0]
        except OSError as error:
            raise unreadable(file, error) from None
        except UnicodeDecodeError:
            raise AppleError(f"{file} is not text. Write the passphrase in UTF-8.") from None
    if given := os.environ.get("APPLE_BACKUP_PASSPHRASE"):
        return given
    if not sys.stdin.isatty():
        raise AppleError(
            "This needs a passphrase: set APPLE_BACKUP_PASSPHRASE, or give --passphrase-file."
        )
    try:
        return str(click.prompt("Passphrase", hide_input=True, confirmation_prompt=new, err=True))
    except click.Abort:
        raise KeyboardInterrupt from None


COMMANDS: dict[str, Callable[..., None]] = {
    "backup": backup,
    "backups": backups,
    "restore": restore,
}
