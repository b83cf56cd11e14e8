"""apple demo"""

from collections.abc import Iterator
from contextlib import closing
from textwrap import fill

from typer import Exit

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

_STYLES = {"kept": "dim", "retrained": "bold yellow", "destroyed": "bold red"}


def demo() -> None:
    """Train on four hospitals, forget a patient and a hospital, and check every bit."""
    _narrate([headline("APPLE takes data back out of a model, exactly."), ""])
    with closing(story.play()) as steps:
        while not isinstance(step := _await(steps), story.Report):
            _narrate(_step_view(step))
    show(step, _ending(step))
    if not step.equal:
        raise Exit(1)


def _await(steps: Iterator[story.Step]) -> story.Step:
    with working("Working in a temporary folder"):
        return next(steps)


def _narrate(view: View) -> None:
    if not wants_json():
        say(view)


def _step_view(step: story.Trained | story.Forgotten) -> View:
    yield from _trained_view(step) if isinstance(step, story.Trained) else _forgotten_view(step)
    yield ""


def _trained_view(step: story.Trained) -> View:
    built = step.built
    yield text("1. Train a model of heart disease on four hospitals", "bold cyan")
    yield "Patients: " + ", ".join(f"{source.name} {source.records}" for source in step.sources)
    yield "Each hospital has its own shard, which learns from its patients in five slices."
    yield (
        f"The state after each slice is kept as a stage: "
        f"{built.model}:{built.version} has {built.stages_total}."
    )


def _forgotten_view(step: story.Forgotten) -> View:
    erasure, number = step.erasure, 2 if step.kind == "patient" else 3
    yield text(f"{number}. Forget the {step.kind} {step.name}", "bold cyan")
    slices = max(map(len, step.fates.values()))
    rows = [
        (hospital, *(text(fate, _STYLES[fate]) for fate in fates))
        for hospital, fates in step.fates.items()
    ]
    yield table(["shard", *(f"slice {n + 1}" for n in range(slices))], rows)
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
