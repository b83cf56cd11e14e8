"""apple serve"""

import sys
from typing import Annotated

from typer import Option

from apple_clients import launcher
from apple_clients.cli.output import View, headline, show


def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Serve the registry in APPLE_HOME. The first start prints the admin token."""
    launcher.serve(host, port, _announce)


def _announce(server: launcher.Listening) -> None:
    show(server, _listening_view(server))
    sys.stdout.flush()  # A script may be waiting for this on a pipe.


def _listening_view(server: launcher.Listening) -> View:
    yield headline(f"APPLE serves {server.home} at {server.url}")
    yield f"The API is described at {server.url}/docs and used from another shell with:"
    yield f"  export APPLE_URL={server.url}"
    yield f"  export APPLE_TOKEN={server.token or 'YOUR_TOKEN'}"
    if server.token:
        yield f"That is the admin token. It is also kept in {server.home / 'admin-token'}."
