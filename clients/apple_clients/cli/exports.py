"""apple export"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

from apple_clients.cli.arguments import Reference
from apple_clients.cli.output import count, show
from apple_clients.cli.progress import working
from apple_clients.client import Client


def export(
    ref: Reference,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")],
    int8: Annotated[bool, Option("--int8", help="Round the weights to a byte each.")] = False,
) -> None:
    """Write a version as one ONNX graph."""
    with Client() as client, working("Exporting"):
        done = client.export(ref, output, int8)
    facts = f"{done.form}, {count(done.bytes or 0, 'byte')}, labels: {', '.join(done.labels)}"
    show(done, [f"Wrote {done.model}:{done.version} to {output} ({facts})."])


COMMANDS: dict[str, Callable[..., None]] = {"export": export}
