"""apple add"""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Option

from apple.api.datasets import Added, Source
from apple.data.schema import ColumnType, Kind, Schema, Task
from apple_clients.cli import arguments, pairs
from apple_clients.cli.datasets import schema_summary
from apple_clients.cli.documents import read_document
from apple_clients.cli.erasures import erasure_view
from apple_clients.cli.output import View, count, headline, moment, notes, show, some, warning
from apple_clients.cli.progress import watch_erasure, working
from apple_clients.client import Client
from apple_clients.errors import ApiError


def _hint(metavar: str | None, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel="Schema of a new dataset")


def add(
    dataset: arguments.DatasetName,
    files: arguments.Files,
    source: Annotated[
        str | None, Option(metavar="NAME", help="Where they came from. Default: each file's name.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="The source's security label.")
    ] = None,
    expires: Annotated[datetime | None, arguments.date("When to forget these sources.")] = None,
    evaluation: Annotated[
        bool, Option("--evaluation", help="They score every version, and train none.")
    ] = False,
    replace: Annotated[bool, Option("--replace", help="Correct records with known ids.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Read and check, but add nothing.")] = False,
    target: Annotated[str | None, _hint("COL", "The column to predict.")] = None,
    text_column: Annotated[str | None, _hint("COL", "Holds the text. Default: the rest.")] = None,
    id_column: Annotated[str | None, _hint("COL", "Names each record.")] = None,
    subject_column: Annotated[str | None, _hint("COL", "Names whom a record is about.")] = None,
    source_column: Annotated[str | None, _hint("COL", "Names each record's source.")] = None,
    ignore: Annotated[list[str] | None, _hint("COL", "A column that is never stored.")] = None,
    types: Annotated[
        list[str] | None, _hint("COL=TYPE", "number, category or date.", "--type")
    ] = None,
    task: Annotated[Task | None, _hint(None, "Default: from the target's values.")] = None,
    kind: Annotated[Kind | None, _hint(None, "Default: from the files.")] = None,
    schema: Annotated[Path | None, _hint("FILE", "The whole schema, in JSON or TOML.")] = None,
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
    """Add records to a dataset. The first add creates it."""
    declared = read_document(schema, Schema, "schema") if schema else None
    options = arguments.given(
        source=source,
        label=label,
        expires_at=expires,
        evaluation=evaluation or None,
        replace=replace,
        dry_run=dry_run,
        target=target,
        text_column=text_column,
        id_column=id_column,
        subject_column=subject_column,
        source_column=source_column,
        ignore=ignore,
        types=pairs.mapping("--type", types, rights=lambda: get_args(ColumnType)) or None,
        task=task,
        kind=kind,
        schema=declared,
    )
    with Client() as client:
        options |= arguments.read_options(
            lambda: declared or _schema_so_far(client, dataset),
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
        with working("Adding"):
            added = client.add(dataset, *files, wait=False, **options)
        if added.erasure:
            added.erasure = watch_erasure(client, added.erasure)
    show(added, _added_view(added))


def _schema_so_far(client: Client, dataset: str) -> Schema | None:
    try:
        return client.dataset(dataset).schema_
    except ApiError as error:
        if error.status == 404:
            return None
        raise


def _gain(source: Source) -> str:
    use = ", for evaluation" if source.evaluation else ""
    expiry = f", until {moment(source.expires_at)}" if source.expires_at else ""
    return f"{source.name} ({source.records:,}{use}{expiry})"


def _added_view(added: Added) -> View:
    verb = "Would add" if added.dry_run else "Added"
    yield headline(f"{verb} {count(added.records, 'record')} to {added.dataset}.")
    if added.sources:
        yield "Sources: " + some([_gain(source) for source in added.sources])
    if added.known:
        yield f"Already there: {count(added.known, 'record')}."
    if added.replaced:
        yield f"Corrected: {count(added.replaced, 'record')}."
    if added.left_out:
        yield warning(f"Left out, as forgotten before: {count(added.left_out, 'record')}.")
    yield f"Schema {added.schema_version}: {schema_summary(added.schema_)}"
    yield from notes(added.notes)
    if added.erasure:
        yield from erasure_view(added.erasure)
