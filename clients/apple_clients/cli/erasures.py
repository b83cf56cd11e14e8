"""apple forget, retire and erasures"""

import select
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from click import UsageError
from typer import Argument, Option

from apple.api.erasures import Erasure, Revocation, Selection, SelectorKind
from apple.data.options import ReadOptions
from apple.errors import AppleError
from apple_clients.cli import arguments
from apple_clients.cli.output import (
    View,
    count,
    headline,
    notes,
    say,
    show,
    show_list,
    some,
    table,
    warning,
)
from apple_clients.cli.progress import Interrupted, watch_erasure, working
from apple_clients.client import Client
from apple_clients.errors import checked

_PIPED_ANSWER_SECONDS = 2


def _command(verb: Literal["forget", "retire"], summary: str) -> Callable[..., None]:
    """The two take the same arguments, and differ only in the route."""

    def command(
        dataset: Annotated[str | None, Argument(help="The dataset's name.")] = None,
        all_datasets: Annotated[bool, Option("--all-datasets", help="In every dataset.")] = False,
        source: Annotated[list[str] | None, Option(metavar="NAME", help="A source.")] = None,
        subject: Annotated[list[str] | None, Option(metavar="ID", help="A subject.")] = None,
        record: Annotated[list[str] | None, Option(metavar="ID", help="ID or SOURCE/ID.")] = None,
        from_file: Annotated[
            list[Path] | None,
            Option(metavar="FILE", help="A table whose header says subject, source or record."),
        ] = None,
        dry_run: Annotated[bool, Option("--dry-run", help="Show what would happen.")] = False,
        yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
        encoding: arguments.Encoding = None,
        delimiter: arguments.Delimiter = None,
        sheet: arguments.Sheet = None,
    ) -> None:
        if (dataset is None) != all_datasets:
            raise UsageError("Name a DATASET or give --all-datasets, one of the two.")
        if not (source or subject or record or from_file):
            raise UsageError("Name the data with --source, --subject, --record or --from-file.")
        ids: dict[SelectorKind, list[str]]
        ids = {"source": source or [], "subject": subject or [], "record": record or []}
        if from_file:
            options = checked(ReadOptions, encoding=encoding, delimiter=delimiter, sheet=sheet)
            for kind, id in _listed(from_file, options):
                ids[kind].append(id)
        selection = checked(
            Selection,
            dataset=dataset,
            all_datasets=all_datasets,
            sources=list(dict.fromkeys(ids["source"])),
            subjects=list(dict.fromkeys(ids["subject"])),
            records=list(dict.fromkeys(ids["record"])),
            dry_run=dry_run,
        )
        with Client() as client:
            erasure = _erase(client, verb, selection, yes)
        show(erasure, erasure_view(erasure))

    command.__name__, command.__doc__ = verb, summary
    return command


forget = _command("forget", "Take data out of a dataset and all its models.")
retire = _command("retire", "As forget, for data that is merely old or wrong: no tombstone stays.")


def _listed(paths: list[Path], options: ReadOptions) -> list[tuple[SelectorKind, str]]:
    # Late, because the readers bring pyarrow, which every other command can do without.
    from apple_clients.cli.id_lists import read_ids

    def note(remark: str) -> None:
        say(notes([remark]), stderr=True)

    return [found for path in paths for found in read_ids(path, options, note)]


def _erase(client: Client, verb: str, selection: Selection, yes: bool) -> Erasure:
    request = client.forget if verb == "forget" else client.retire
    fields = selection.model_dump(exclude={"dry_run"})
    if selection.dry_run or not yes:
        with working("Planning"):
            plan = request(**fields, dry_run=True)
        if selection.dry_run or not plan.records:
            return plan
        say(erasure_view(plan), stderr=True)
        _confirm(f"{verb.capitalize()} {count(plan.records, 'record')}? This cannot be undone.")
    try:
        accepted = request(**fields, wait=False)
    except KeyboardInterrupt:
        raise Interrupted(
            "Interrupted. If the erasure was accepted by then, it goes on: see `apple erasures`."
        ) from None
    return watch_erasure(client, accepted).with_ids(selection)


def _confirm(question: str) -> None:
    at_terminal = sys.stdin is not None and sys.stdin.isatty()
    if at_terminal:
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if at_terminal or _answer_is_piped() else ""
    if not answer and not at_terminal:
        raise AppleError("Nothing was erased: there is no terminal to ask on. Add --yes to go on.")
    if answer.strip().lower() not in ("y", "yes"):
        raise AppleError("Nothing was erased: the answer was not yes.")


def _answer_is_piped() -> bool:
    """A scheduler may leave a pipe open and never write to it, and must not wait for ever."""
    try:
        return bool(select.select([sys.stdin], [], [], _PIPED_ANSWER_SECONDS)[0])
    except (OSError, TypeError):
        # No stdin at all, or one that cannot be polled, as on Windows.
        return sys.stdin is not None


def erasure_view(erasure: Erasure) -> View:
    if erasure.records:
        yield from _effects(erasure)
    else:
        yield warning("Nothing matched, so nothing was erased.")
    for kind in ("source", "subject", "record"):
        misses = [miss for miss in erasure.unmatched if miss.kind == kind]
        if misses:
            named = [
                f'"{miss.id}"' if miss.id else f"number {miss.position + 1}" for miss in misses
            ]
            yield warning(f"No match for {count(len(misses), kind)}: {some(named)}.")
    yield from notes(erasure.notes)


def _effects(erasure: Erasure) -> View:
    what = f"{count(erasure.records, 'record')} from {some(erasure.datasets)}"
    destroyed = count(erasure.stages_destroyed, "stage")
    trained = f"{erasure.stages_trained:,} of {erasure.stages_total:,}"
    if erasure.dry_run:
        yield headline(f"Would erase {what}.")
        cost = f"It would destroy {destroyed} and retrain {trained}."
    elif erasure.status == "done":
        yield headline(f"Erased {what} (erasure {erasure.id}).")
        cost = f"Destroyed {destroyed} and retrained {trained}."
    else:
        state = f"has failed: {erasure.error}" if erasure.error else "is under way."
        yield warning(f"Erasure {erasure.id} of {what} {state}")
        cost = f"So far it has retrained {trained} stages."
    if erasure.revoked or erasure.stages_destroyed:
        yield cost
    if erasure.revoked:
        rows = [
            (f"{each.model}:{each.version}", ", ".join(each.aliases), _successor(each))
            for each in erasure.revoked
        ]
        yield table(["to revoke" if erasure.dry_run else "revoked", "aliases", "successor"], rows)


def _successor(revocation: Revocation) -> str:
    if revocation.successor:
        return f"{revocation.model}:{revocation.successor}"
    return "to be built" if revocation.aliases else "on request"


def erasures(
    id: Annotated[int | None, Argument(min=1, help="Show this one alone.")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait until it has ended.")] = False,
) -> None:
    """List the erasures, newest first, or show one."""
    if wait and id is None:
        raise UsageError("--wait needs the ID of an erasure.")
    with Client() as client:
        if id is not None:
            erasure = watch_erasure(client, client.erasure(id)) if wait else client.erasure(id)
            show(erasure, erasure_view(erasure))
            return
        found = list(client.erasures())
    rows = [
        (each.id, each.reason, each.status, some(each.datasets), each.records, each.accepted_at)
        for each in found
    ]
    listing = table(["erasure", "reason", "status", "datasets", "records", "accepted"], rows)
    show_list(found, listing, "Nothing has been erased yet.")
