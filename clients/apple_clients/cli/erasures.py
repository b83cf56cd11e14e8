"""apple erasures, and how every command shows one"""

from collections.abc import Iterable, Sequence
from typing import Annotated

from click import UsageError
from rich.table import Table
from typer import Argument, Option

from apple.api.base import Page
from apple.api.erasures import Erasure, Revocation, Unmatched
from apple_clients.cli.findings import erasure_audit_view
from apple_clients.cli.output import (
    View,
    alerts,
    count,
    duration,
    headline,
    moment,
    notes,
    show,
    some,
    table,
    text,
    warning,
)
from apple_clients.cli.progress import watch_erasure
from apple_clients.cli.requests import KINDS
from apple_clients.client import Client

_TOMBSTONES = "tombstones, which keep such data out of later uploads until `apple lift`."


def erasures(
    id: Annotated[int | None, Argument(min=1, help="Show this one alone.")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait until it has ended.")] = False,
    open: Annotated[bool, Option("--open", help="Only those that have not ended.")] = False,
    overdue: Annotated[bool, Option("--overdue", help="Only those past their deadline.")] = False,
    reference: Annotated[str | None, Option(metavar="TEXT", help="Only those with it.")] = None,
) -> None:
    """List the erasures, newest first, or show one."""
    is_search = open or overdue or reference is not None
    if wait and id is None:
        raise UsageError("--wait needs the ID of an erasure.")
    if is_search and id is not None:
        raise UsageError("Give an ID, or --open, --overdue and --reference, but not both.")
    with Client() as client:
        if id is not None:
            erasure = client.erasure(id)
            erasure = watch_erasure(client, erasure, for_sites=True) if wait else erasure
            show(erasure, erasure_view(erasure))
            return
        found = list(client.erasures(open=open, overdue=overdue, reference=reference))
    none = "There is no such erasure." if is_search else "Nothing has been erased yet."
    show(Page[Erasure](items=found), [_listing(found), *_alerts_of(found)] if found else [none])


def erasure_view(erasure: Erasure) -> View:
    if erasure.records:
        yield from _outcome(erasure)
    elif erasure.status == "no_match":
        yield warning("Nothing matched, so nothing was erased.")
    else:
        yield headline("The registry itself holds none of it.")
    yield from _sites(erasure)
    yield from _misses(erasure.unmatched)
    yield from unsearched(erasure.unsearched)
    if erasure.unmatched and erasure.reason == "forget":
        who = "A forget would still leave" if erasure.dry_run else f"Erasure {erasure.id} left"
        yield f"{who} {_TOMBSTONES}"
    if erasure.received_at and erasure.deadline and not erasure.dry_run:
        name = f"Request {erasure.reference}" if erasure.reference else "The request"
        terms = f"{name} was received {moment(erasure.received_at)}, due {moment(erasure.deadline)}"
        yield text(f"{terms}: OVERDUE.", "bold red") if erasure.overdue else f"{terms}."
    if erasure.restored:
        yield "The registry was restored since, and shows only the stages and versions that it has."
    yield from aftermath(erasure)
    yield from erasure_audit_view(erasure.audit)


def erasures_view(filed: Sequence[Erasure]) -> View:
    """Of the requests of one list, which share their retraining."""
    matched = sum(bool(erasure.records) for erasure in filed)
    yield headline(f"Filed {count(len(filed), 'request')}, of which {matched:,} matched records.")
    yield _listing(filed)
    if misses := [miss for erasure in filed for miss in erasure.unmatched]:
        yield from _misses(misses)
        yield f"Their erasures left {_TOMBSTONES}"
    yield from unsearched(sorted({name for erasure in filed for name in erasure.unsearched}))
    revoked = {(each.model, each.version): each for erasure in filed for each in erasure.revoked}
    if revoked:
        yield _revocations("revoked", revoked.values())
    yield from notes(dict.fromkeys(note for erasure in filed for note in erasure.notes))
    yield from _alerts_of(filed)


def aftermath(erasure: Erasure) -> View:
    """What it does to the models."""
    destroyed = count(erasure.stages_destroyed, "stage")
    trained = f"{erasure.stages_trained:,} of {erasure.stages_total:,}"
    if erasure.revoked or erasure.stages_destroyed:
        if erasure.dry_run:
            yield f"It would destroy {destroyed} and retrain {trained}."
        elif erasure.status == "done":
            yield f"Destroyed {destroyed} and retrained {trained}."
        else:
            yield f"So far it has retrained {trained} stages."
    if erasure.estimated_seconds is not None:
        about = f"should take about {duration(erasure.estimated_seconds)}."
        whole = erasure.estimate_covers == "request"
        yield f"It {about}" if whole else f"The training {about} `apple tune` measures the rest."
    if erasure.revoked:
        yield _revocations("to revoke" if erasure.dry_run else "revoked", erasure.revoked)
    yield from notes(erasure.notes)
    yield from alerts(erasure.alerts)


def _outcome(erasure: Erasure) -> View:
    what = count(erasure.records, "record")
    if erasure.datasets:  # after a restore, it may have found none of them again
        models = "the models of " if erasure.reason == "relabel" else ""
        what += f" from {models}{some(erasure.datasets)}"
    if erasure.dry_run:
        yield headline(f"Would erase {what}.")
    elif erasure.status == "done":
        yield headline(f"Erased {what} (erasure {erasure.id}).")
    else:
        state = f"has failed: {erasure.error}" if erasure.error else "is under way."
        yield warning(f"Erasure {erasure.id} of {what} {state}")


def _sites(erasure: Erasure) -> View:
    if erasure.sites:
        rows = [
            (s.site or "(removed)", s.status.replace("_", " "), s.records) for s in erasure.sites
        ]
        yield table(["site", "status", "records"], rows)
    if erasure.waiting_for and erasure.dry_run:
        yield warning(f"Offline now: {some(erasure.waiting_for)}.")
    elif erasure.waiting_for:
        yield warning(
            f"Erasure {erasure.id} stays open until these sites are back: "
            f"{some(erasure.waiting_for)}. No answer uses the data meanwhile."
        )


def _misses(unmatched: Sequence[Unmatched]) -> View:
    for kind in KINDS:
        if misses := [miss for miss in unmatched if miss.kind == kind]:
            named = [
                f'"{miss.id}"' if miss.id else f"number {miss.position + 1}" for miss in misses
            ]
            yield warning(f"No match for {count(len(misses), kind)}: {some(named)}.")


def unsearched(datasets: Sequence[str]) -> View:
    if datasets:
        yield warning(
            f"Not searched, for lack of a subject column: {', '.join(datasets)}. "
            "Name the person's records or their source there."
        )


def _revocations(heading: str, revoked: Iterable[Revocation]) -> Table:
    rows = [
        (f"{each.model}:{each.version}", ", ".join(each.aliases), _successor(each))
        for each in revoked
    ]
    return table([heading, "aliases", "successor"], rows)


def _successor(revocation: Revocation) -> str:
    if revocation.successor:
        return f"{revocation.model}:{revocation.successor}"
    if revocation.withdrawn:
        return "none: withdrawn"
    return "to be built" if revocation.aliases else "on request"


def _listing(found: Iterable[Erasure]) -> Table:
    rows = [
        (
            each.id,
            each.reference,
            each.reason,
            text(f"{_state(each)}, overdue", "bold red") if each.overdue else _state(each),
            some(each.datasets),
            each.records,
            each.deadline,
        )
        for each in found
    ]
    headings = ["erasure", "reference", "reason", "status", "datasets", "records", "deadline"]
    return table(headings, rows)


def _state(erasure: Erasure) -> str:
    return f"waits for {some(erasure.waiting_for, 3)}" if erasure.waiting_for else erasure.status


def _alerts_of(found: Iterable[Erasure]) -> View:
    return alerts(dict.fromkeys(alert for erasure in found for alert in erasure.alerts))
