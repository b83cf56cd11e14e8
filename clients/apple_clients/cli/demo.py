"""apple demo"""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from textwrap import fill
from typing import Annotated

from typer import Exit, Option

from apple_clients.cli.output import (
    View,
    count,
    headline,
    say,
    show,
    table,
    text,
    wants_json,
)
from apple_clients.cli.progress import working
from apple_clients.demo import story
from apple_clients.launcher import Listening

_STYLES = {"kept": "dim", "retrained": "bold yellow", "destroyed": "bold red"}


def demo(
    federated: Annotated[
        bool, Option("--federated", help="Run each hospital as a site that keeps its rows.")
    ] = False,
    serve: Annotated[
        bool | None,
        Option(
            "--serve/--no-serve",
            help="End by serving the dashboard until Ctrl-C. Default: on a terminal.",
        ),
    ] = None,
) -> None:
    """Train on four hospitals, forget a patient and a hospital, and check every bit."""
    if serve is None:
        is_watched = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
        serve = is_watched and not wants_json()
    _narrate([headline("APPLE takes data back out of a model, exactly."), ""])
    with closing(story.play(federated, _serve if serve else None)) as steps:
        while not isinstance(step := _await(steps), story.Report):
            _narrate(_step_view(step, federated))
        show(step, _ending(step))
        if not step.equal:
            raise Exit(1)
        next(steps, None)


def _serve(server: Listening) -> None:
    # However it is ended, the temporary folder must go.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        say(_invitation(server), stderr=wants_json())
        sys.stdout.flush()
        while True:
            time.sleep(60)


def _invitation(server: Listening) -> View:
    yield ""
    yield text("5. See it in the dashboard", "bold cyan")
    yield f"  {server.dashboard}"
    yield "The link logs you in. Try forgetting the patient zurich-007 there."
    yield "Ctrl-C ends the demo, and deletes its data."


def _await(steps: Iterator[story.Step]) -> story.Step:
    with working("Working in a temporary folder"):
        return next(steps)


def _narrate(view: View) -> None:
    if not wants_json():
        say(view)


def _step_view(step: story.Trained | story.Forgotten, federated: bool) -> View:
    if isinstance(step, story.Trained):
        yield from _trained_view(step, federated)
    else:
        yield from _forgotten_view(step, ("cohort", "round") if federated else ("shard", "slice"))
    yield ""


def _trained_view(step: story.Trained, federated: bool) -> View:
    built = step.built
    yield text("1. Train a model of heart disease on four hospitals", "bold cyan")
    yield "Patients: " + ", ".join(f"{source.name} {source.records}" for source in step.sources)
    if federated:
        yield "Each hospital is a process that keeps its rows, and sends weights through Flower."
        yield "They fall into two cohorts, and each cohort learns together in rounds."
    else:
        yield "Each hospital has its own shard, which learns from its patients in five slices."
    yield (
        f"The state after each {'round' if federated else 'slice'} is kept as a stage: "
        f"{built.model}:{built.version} has {built.stages_total}."
    )


def _forgotten_view(step: story.Forgotten, words: tuple[str, str]) -> View:
    erasure, number = step.erasure, 2 if step.kind == "patient" else 3
    yield text(f"{number}. Forget the {step.kind} {step.name}", "bold cyan")
    slices = max(map(len, step.fates.values()))
    rows = [
        (hospital, *(text(fate, _STYLES[fate]) for fate in fates), *[None] * (slices - len(fates)))
        for hospital, fates in step.fates.items()
    ]
    yield table([words[0], *(f"{words[1]} {n + 1}" for n in range(slices))], rows)
    if erasure.sites:
        holders = ", ".join(site.site or "" for site in erasure.sites if site.records)
        yield f"{count(len(erasure.sites), 'site')} signed for it, and {holders} had the patient."
    yield (
        f"Destroyed {count(erasure.records, 'record')} and "
        f"{count(erasure.stages_destroyed, 'stage')}. Retrained {erasure.stages_trained} "
        f"of the {erasure.stages_total} stages of {story.MODEL}:{step.version}."
    )
    if step.refusal:
        answer = f"{step.refusal.status} {step.refusal.title}"
        yield f"The weights of {story.MODEL}:{step.old_version} now answer {answer}."


def _ending(report: story.Report) -> View:
    yield text("4. Compare with a twin that never saw them", "bold cyan")
    yield f"A second registry was given the other {report.twin.records} patients alone."
    digests = {"after forgetting": report.digest, "the twin": report.twin.digest}
    yield table([], [(name, (digest or "")[:32]) for name, digest in digests.items()])
    if report.equal:
        yield text("The digests are equal: the same weights, bit for bit.", "bold green")
    else:
        yield text("The digests differ. That is a fault in APPLE: please report it.", "bold red")
    yield ""
    yield "Now with your own data: apple add DATASET FILE --target COL, then apple train MODEL."
    yield text(fill(report.credit, 80), "dim")
