"""apple serve, apple worker"""

import sys
from pathlib import Path
from typing import Annotated

import click
from typer import Option

from apple_clients import launcher
from apple_clients.cli.output import View, headline, show


def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    tls_cert: Annotated[
        Path | None, Option(help="Serve HTTPS with this certificate and its chain, in PEM.")
    ] = None,
    tls_key: Annotated[Path | None, Option(help="The certificate's private key, in PEM.")] = None,
    site_port: Annotated[
        int | None,
        Option(min=0, max=65535, help="Where sites connect. Default: as last time, else 9092."),
    ] = None,
) -> None:
    """Serve the registry in APPLE_HOME. The first start prints the admin token."""
    if (tls_cert is None) != (tls_key is None):
        raise click.UsageError("TLS takes both --tls-cert and --tls-key.")
    tls = (tls_cert, tls_key) if tls_cert and tls_key else None
    launcher.serve(host, port, tls, _announce, site_port)


def worker() -> None:
    """Take the jobs of a registry and serve nothing. Run any number, on any of its machines."""
    launcher.work(_announce_worker)


def _announce_worker(working: launcher.Working) -> None:
    show(working, [headline(f"APPLE takes the jobs of {working.database}")])
    sys.stdout.flush()


def _announce(server: launcher.Listening) -> None:
    show(server, _listening_view(server))
    sys.stdout.flush()  # A script may be waiting for this on a pipe.


def _listening_view(server: launcher.Listening) -> View:
    yield headline(f"APPLE serves {server.home} at {server.url}")
    yield f"The dashboard: {server.dashboard}"
    yield f"The API is described at {server.url}/docs and used from another shell with:"
    yield f"  export APPLE_URL={server.url}"
    yield f"  export APPLE_TOKEN={server.token or 'YOUR_TOKEN'}"
    if server.url.startswith("https"):
        yield "For a private certificate, set APPLE_CA_FILE to it or to its authority's."
    if server.token:
        yield f"That is the admin token. It is also kept in {server.home / 'admin-token'}."
