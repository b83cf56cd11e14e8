"""apple tune"""

from typing import Annotated, cast

from click import Choice, UsageError
from typer import Option

from apple.api.tuning import PARTS, Part, Tuning
from apple_clients.cli.output import View, console, duration, headline, moment, notes, show, table
from apple_clients.client import Client


def tune(
    only: Annotated[
        list[str] | None,
        Option(click_type=Choice(PARTS), metavar="|".join(PARTS), help="Measure only this."),
    ] = None,
    kept: Annotated[bool, Option("--show", help="Show what is kept, and measure nothing.")] = False,
) -> None:
    """Measure kernel settings, worker counts and a forget's overheads on this machine."""
    if only and kept:
        raise UsageError("--show measures nothing, so it takes no --only.")
    with Client() as client:
        if kept:
            tuning = client.tuning()
        else:
            with console(stderr=True).status("Measuring, for about a minute"):
                tuning = client.tune(*cast(list[Part], only or []))
    show(tuning, _view(tuning))


def _view(tuning: Tuning) -> View:
    if tuning.tuned_at:
        yield headline(f"Tuned {moment(tuning.tuned_at)}: {tuning.machine}.")
    else:
        yield "This machine has not been tuned. `apple tune` does that."
    if (kernels := tuning.kernels) and kernels.trials:
        rows = [(t.setting, t.value, duration(t.seconds), "yes" * t.chosen) for t in kernels.trials]
        yield table(["setting", "value", "time", "chosen"], rows)
    if workers := tuning.workers:
        gains = [
            (count, f"{count / crowding:.1f}x", "yes" * (count == workers.count))
            for count, crowding in workers.crowding.items()
        ]
        yield table(["workers", "work done", "chosen"], gains)
    if forgets := tuning.forgets:
        costs = [
            (o.device, o.kind, duration(o.request), duration(o.stage)) for o in forgets.overheads
        ]
        yield table(["a forget on", "data", "each request", "each stage"], costs)
        yield f"A worker starts in {duration(forgets.start)}."
    yield from notes(tuning.notes)
