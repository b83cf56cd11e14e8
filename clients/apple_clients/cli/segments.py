"""apple impact, plan and reshape"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from string import ascii_letters
from typing import IO, Annotated, Any

from typer import BadParameter, Option

from apple.api.base import Device
from apple.api.jobs import Built
from apple.api.predictions import Scores
from apple.api.segments import Cost, Impact, Part, Place, Plan, Point, Proposal
from apple.recipe import Arch
from apple_clients.cli.arguments import Reference, given
from apple_clients.cli.output import View, count, headline, notes, show, table, text
from apple_clients.cli.plots import Dot, Scatter
from apple_clients.cli.progress import own_job
from apple_clients.cli.training import built_view
from apple_clients.client import Client
from apple_clients.files import written_whole

_SHOWN = 40


def _output(help: str) -> Any:
    return Option("--output", "-o", metavar="FILE", help=help)


def impact(
    ref: Reference,
    sources: Annotated[
        int, Option(metavar="N", min=0, help="Train without at most this many, the largest first.")
    ] = 10,
) -> None:
    """Rank shards and sources by what the evaluation loses without them."""
    with Client() as client:
        found = client.impact(ref, sources, wait=partial(own_job, client))
    show(found, _impact_view(found))


def _impact_view(found: Impact) -> View:
    (name, figure), measure = _headline(found.scores), found.measure.replace("_", " ")
    yield headline(
        f"{found.model}:{found.version} has the {name} {figure:.4f} "
        f"on {count(found.scores.records, 'evaluation record')}."
    )

    def ranking(kind: str, forgotten: str, named: Sequence[tuple[object, Part]]) -> View:
        rows = [
            (
                *(called, part.label, part.records, part.loses),
                _headline(part.without)[1] if part.without else None,
                _cost(part.forget),
            )
            for called, part in named
        ]
        figures = f"{measure} rises by", f"{name} without", f"forgetting {forgotten}"
        yield ""
        yield table([kind, "label", "records", *figures], rows[:_SHOWN])
        if len(rows) > _SHOWN:
            yield text(f"--json lists all {len(rows):,}.", "dim")

    yield from ranking("source", "it", [(one.source, one) for one in found.sources])
    yield from ranking("shard", "one record", [(one.shard, one) for one in found.shards])
    yield from notes(found.notes)


def plan(
    ref: Reference,
    shards: Annotated[str, Option(metavar="N,N,...", help="Counts to try, or each.")] = "1,4,20",
    slices: Annotated[str | None, Option(metavar="N,N,...", help="By default 1,5.")] = None,
    arch: Annotated[Arch | None, Option(help="Try them with another architecture.")] = None,
    output: Annotated[Path | None, _output("Write the plot as SVG.")] = None,
) -> None:
    """Try counts of shards and slices, and plot accuracy against the cost of a forget."""
    counts = given(shards=_counts(shards, "--shards"), slices=_counts(slices, "--slices"))
    with ExitStack() as stack:
        file, client = _opened(stack, output), stack.enter_context(Client())
        found = client.plan(ref, **counts, arch=arch, wait=partial(own_job, client))
        if file:
            file.write(_scatter(found).svg())
    show(found, _plan_view(found))


def _counts(listed: str | None, option: str) -> list[int | str] | None:
    if listed is None:
        return None
    try:
        return [one if one == "each" else int(one) for one in map(str.strip, listed.split(","))]
    except ValueError:
        raise BadParameter("write counts such as 1,4,20.", param_hint=option) from None


def _scatter(found: Plan) -> Scatter:
    dots = [
        Dot(point.forget.seconds, _headline(point.scores)[1], mark, _name(point), point.current)
        for mark, point in zip(ascii_letters, found.points, strict=False)
    ]
    return Scatter(dots, "seconds to forget one record", _headline(found.points[0].scores)[0])


def _name(point: Point) -> str:
    return f"{point.arch} {point.shards}x{point.slices or 'periods'}"


def _plan_view(found: Plan) -> View:
    yield from _scatter(found).lines()
    rows = [
        (
            *(mark + "*" * point.current, point.arch, point.shards, point.slices or "periods"),
            *(_headline(point.scores)[1], point.seconds),
            _cost(point.forget),
        )
        for mark, point in zip(ascii_letters, found.points, strict=False)
    ]
    figures = _headline(found.points[0].scores)[0], "seconds to train", "forgetting one record"
    yield ""
    yield table(["", "arch", "shards", "slices", *figures], rows)
    yield text(f"* is {found.model}:{found.version} as it is.", "dim")
    yield from notes(found.notes)


def reshape(
    ref: Reference,
    at_risk: Annotated[
        list[str] | None,
        Option(metavar="SOURCE", help="Likely to be withdrawn. Those that expire always count."),
    ] = None,
    place: Annotated[
        Place | None, Option(help="An own shard or the last slices. By default, by size.")
    ] = None,
    output: Annotated[Path | None, _output("Write the recipe, for `train --recipe`.")] = None,
    apply: Annotated[bool, Option("--apply", help="Train a new version with it.")] = False,
) -> None:
    """Propose a recipe that follows the data. Receipts will say that it was chosen so."""
    with ExitStack() as stack:
        file, client = _opened(stack, output), stack.enter_context(Client())
        proposal = client.reshape(ref, at_risk or (), place, wait=partial(own_job, client))
        if file:
            file.write(f"{proposal.recipe.model_dump_json(indent=2, exclude_none=True)}\n".encode())
    if apply and proposal.changes:
        with Client() as client:
            # On the version's device, or the stages that are reused would mix fingerprints.
            on_cpu = client.version(f"{proposal.model}:{proposal.version}").device == "cpu"
            device: Device = "cpu" if on_cpu else "auto"
            job = client.start_training(proposal.model, device=device, **proposal.settings())
            built = client.result(own_job(client, job), Built)
        show(built, [*_proposal_view(proposal), *built_view(built)])
        return
    how = f"`apple train {proposal.model} --recipe {output}`" if output else "--apply"
    advice = [f"{how} applies it."] if proposal.changes else []
    show(proposal, [*_proposal_view(proposal), *advice])


def _proposal_view(proposal: Proposal) -> View:
    verdict = "Proposed for" if proposal.changes else "Nothing to change in"
    yield headline(f"{verdict} {proposal.model}:{proposal.version}.")
    yield from (f"- {change}" for change in proposal.changes)
    yield from notes(proposal.notes)


def _opened(stack: ExitStack, output: Path | None) -> IO[bytes] | None:
    """Before the work, so that a path that cannot be written costs none."""
    return stack.enter_context(written_whole(output.expanduser())) if output else None


def _cost(cost: Cost) -> str:
    return f"{round(cost.stages, 1):g} stage{'s' * (cost.stages != 1)}, {cost.seconds:.3g} s"


def _headline(scores: Scores) -> tuple[str, float]:
    figures = {"accuracy": scores.accuracy, "RMSE": scores.rmse, "perplexity": scores.perplexity}
    return next((name, figure) for name, figure in figures.items() if figure is not None)


COMMANDS: dict[str, Callable[..., None]] = {"impact": impact, "plan": plan, "reshape": reshape}
