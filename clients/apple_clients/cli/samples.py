"""apple sample"""

from typing import Annotated

from typer import Option

from apple_clients.cli.arguments import Reference, given
from apple_clients.cli.output import say, show, text, wants_json
from apple_clients.cli.predictions import caveats
from apple_clients.cli.progress import working
from apple_clients.client import Client


def sample(
    ref: Reference,
    prompt: Annotated[str, Option(metavar="TEXT", help="The beginning to continue.")] = "",
    length: Annotated[int | None, Option(metavar="N", help="In characters. Default: 300.")] = None,
    temperature: Annotated[
        float | None, Option(metavar="T", help="Lower is tamer, down to 0. Default: 1.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Gives the same text again.")] = None,
) -> None:
    """Write text with a model of documents."""
    settings = given(length=length, temperature=temperature, seed=seed)
    with Client() as client, working("Sampling"):
        written = client.sample(ref, prompt, **settings)
    show(written, [(prompt + written.text).expandtabs()])
    if not wants_json():
        again = [text(f"--seed {written.seed} gives this again.", "dim")] if seed is None else []
        say([*again, *caveats(written)], stderr=True)
