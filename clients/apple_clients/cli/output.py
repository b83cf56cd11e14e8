"""What commands print: one JSON document for a program, or a few lines for a person."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import click
from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer.core import TyperCommand, TyperGroup

from apple.api.base import Page

View = Iterable[str | Text | Table]

_JSON = "apple.json"
# Escape sequences and direction overrides, by which a name could redraw the terminal.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WIDER_THAN_ANY_TABLE = 100_000


def _json_option() -> click.Option:
    def remember(context: click.Context, _option: click.Parameter, given: bool) -> None:
        context.meta[_JSON] = given or context.meta.get(_JSON, False)

    return click.Option(
        ["--json"],
        is_flag=True,
        expose_value=False,
        callback=remember,
        help="Print one JSON document.",
    )


class JsonCommand(TyperCommand):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params.append(_json_option())


class JsonGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        # Newer releases of Click suggest a command themselves, and Typer would say it again.
        settings["suggest_commands"] = not hasattr(click.exceptions, "NoSuchCommand")
        super().__init__(**settings)
        self.params.append(_json_option())


def wants_json() -> bool:
    return bool(click.get_current_context().meta[_JSON])


def show(body: BaseModel, view: View) -> None:
    if wants_json():
        print_json(body)
    else:
        say(view)


def show_list(items: Sequence[BaseModel], listing: Table, when_empty: str) -> None:
    show(Page[Any](items=list(items)), [listing if items else when_empty])


def print_json(body: BaseModel) -> None:
    print(body.model_dump_json(indent=2, ensure_ascii=True))


def say(view: View, *, stderr: bool = False) -> None:
    out = console(stderr=stderr)
    for part in view:
        if isinstance(part, Table):
            out.print(part)
        else:
            out.print(text(part) if isinstance(part, str) else part, soft_wrap=True)


def complain(message: str) -> None:
    say([text("Error: ", "bold red") + text(message)], stderr=True)


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    # In a pipe a row stays on one line, where grep can find it.
    width = None if stream.isatty() else _WIDER_THAN_ANY_TABLE
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def text(content: str, style: str = "") -> Text:
    """Shown as it is: never as markup, and never as a command to the terminal."""
    return Text.assemble((_CONTROLS.sub(lambda found: ascii(found[0])[1:-1], content), style))


def headline(content: str) -> Text:
    return text(content, "bold")


def warning(content: str) -> Text:
    return text(content, "yellow")


def notes(contents: Iterable[str]) -> Iterator[Text]:
    return (text("Note: ", "cyan") + text(content) for content in contents)


def alerts(contents: Iterable[str]) -> Iterator[Text]:
    return (text(f"ALERT: {content}", "bold red") for content in contents)


def duration(seconds: float) -> str:
    for size, unit in ((3600, "h"), (60, "min"), (1, "s")):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.3g} ms" if seconds < 0.01 else f"{seconds * 1000:.0f} ms"


def moment(when: datetime) -> str:
    return f"{when.astimezone():%Y-%m-%d %H:%M}"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Columns of numbers are set to the right. With no headings, it lists names and values."""
    rows = list(rows)
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    if not headings:
        result = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    for position, heading in enumerate(headings):
        numbers = all(isinstance(row[position], int | float | None) for row in rows)
        result.add_column(text(heading), justify="right" if numbers else "left", overflow="fold")
    for row in rows:
        result.add_row(*map(_cell, row))
    return result


def _cell(value: object) -> Text:
    match value:
        case Text():
            return value
        case None:
            return Text()
        case int():
            return Text(f"{value:,}")
        case float():
            return Text(f"{value:.4f}")
        case datetime():
            return Text(moment(value))
    return text(str(value))


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Sequence[str], most: int = 10) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
