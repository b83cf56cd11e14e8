"""apple predict and evaluate"""

import sys
from pathlib import Path
from typing import Annotated

from click import UsageError
from rich.table import Table
from typer import Argument, BadParameter, Option

from apple.api.predictions import Answer, Evaluation, Predictions, Scores
from apple.data.schema import Schema
from apple_clients.cli import arguments
from apple_clients.cli.output import (
    View,
    count,
    headline,
    notes,
    say,
    show,
    table,
    text,
    wants_json,
    warning,
)
from apple_clients.cli.progress import working
from apple_clients.cli.spreadsheets import as_csv
from apple_clients.client import Client
from apple_clients.files import written_whole

_ROWS_SHOWN = 20
_STDOUT = Path("-")


def predict(
    ref: arguments.Reference,
    files: arguments.Files,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write CSV; - is stdout.")
    ] = None,
    columns: arguments.Columns = None,
    missing: arguments.Missing = None,
    map_class: arguments.MapClass = None,
    encoding: arguments.Encoding = None,
    delimiter: arguments.Delimiter = None,
    decimal: arguments.Decimal = None,
    date_order: arguments.DateOrder = None,
    sheet: arguments.Sheet = None,
    split: arguments.Split = None,
) -> None:
    """Predict the rows or images of a file, or give each document's perplexity."""
    if output == _STDOUT and wants_json():
        raise BadParameter("stdout takes the CSV or the JSON, not both.", param_hint="--output")
    if output and output.resolve() in (file.resolve() for file in files):
        raise BadParameter("it would overwrite the file to predict.", param_hint="--output")
    with Client() as client, working("Predicting"):
        options = arguments.read_options(
            lambda: _schema_of(client, ref),
            columns,
            missing,
            map_class,
            encoding,
            delimiter,
            decimal,
            date_order,
            sheet,
            split,
        )
        answer = client.predict(ref, files, **options)
    if output is None:
        show(answer, _predictions_view(answer))
    elif output == _STDOUT:
        content = _as_csv(answer)
        sys.stdout.write(text(content).plain if sys.stdout.isatty() else content)
        say(caveats(answer), stderr=True)
    else:
        with written_whole(output) as file:
            file.write(_as_csv(answer).encode())
        wrote = f"Wrote {count(len(answer.predictions), 'prediction')} to {output}."
        show(answer, [wrote, *caveats(answer)])


def _figure(answer: Predictions) -> str:
    """The field that answers in place of a class."""
    return "perplexity" if any(row.perplexity for row in answer.predictions[:1]) else "value"


def _as_csv(answer: Predictions) -> str:
    classes = list(answer.predictions[0].probabilities or ()) if answer.predictions else []
    figure = _figure(answer)
    outcome = ["class", *(f"p({name})" for name in classes)] if classes else [figure]
    rows: list[list[object]] = [["id", *outcome, "version"]]
    for row in answer.predictions:
        odds = row.probabilities
        cells = [row.class_, *(odds[name] for name in classes)] if odds else [getattr(row, figure)]
        rows.append([row.id, *cells, answer.version])
    return as_csv(rows)


def _predictions_view(answer: Predictions) -> View:
    total, first = len(answer.predictions), answer.predictions[:_ROWS_SHOWN]
    yield headline(f"{count(total, 'prediction')} by {answer.model}:{answer.version}.")
    if any(row.probabilities for row in first):
        rows = [(row.id, row.class_, max((row.probabilities or {}).values())) for row in first]
        yield table(["id", "class", "probability"], rows)
    else:
        figure = _figure(answer)
        yield table(["id", figure], [(row.id, getattr(row, figure)) for row in first])
    if total > _ROWS_SHOWN:
        yield text(f"These are the first {_ROWS_SHOWN}. -o FILE writes them all as CSV.", "dim")
    yield from caveats(answer)


def evaluate(
    ref: arguments.Reference,
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE...]", help="Default: the evaluation set.")
    ] = None,
    columns: arguments.Columns = None,
    missing: arguments.Missing = None,
    map_class: arguments.MapClass = None,
    encoding: arguments.Encoding = None,
    delimiter: arguments.Delimiter = None,
    decimal: arguments.Decimal = None,
    date_order: arguments.DateOrder = None,
    sheet: arguments.Sheet = None,
    split: arguments.Split = None,
) -> None:
    """Score a version on files that hold the target, or on the evaluation set."""
    with Client() as client, working("Evaluating"):
        options = arguments.read_options(
            lambda: _schema_of(client, ref),
            columns,
            missing,
            map_class,
            encoding,
            delimiter,
            decimal,
            date_order,
            sheet,
            split,
        )
        if options and not files:
            raise UsageError("The options on reading files need a FILE.")
        scores = client.evaluate(ref, *files, **options) if files else client.scores(ref)
    show(scores, _evaluation_view(scores))


def _evaluation_view(scores: Evaluation) -> View:
    yield headline(f"{scores.model}:{scores.version} on {count(scores.records, 'record')}")
    yield scores_table(scores)
    yield from caveats(scores)


def scores_table(scores: Scores) -> Table:
    figures = {
        "accuracy": scores.accuracy,
        "AUROC": scores.auroc,
        "log loss": scores.log_loss,
        "RMSE": scores.rmse,
        "R²": scores.r2,
        "perplexity": scores.perplexity,
        "bits per character": scores.bits_per_character,
    } | {f"recall of {name}": recall for name, recall in (scores.recall or {}).items()}
    return table([], [(name, figure) for name, figure in figures.items() if figure is not None])


def caveats(answer: Answer) -> View:
    if answer.degraded:
        yield warning("A forget is under way: only the stages that it left clean have answered.")
    yield from notes(answer.notes)


def _schema_of(client: Client, ref: str) -> Schema:
    version = client.version(ref)
    return client.schema(version.dataset, version.recipe.schema_version).schema_
