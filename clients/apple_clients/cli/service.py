"""apple serve"""

from typing import Annotated

from typer import Option

from apple_clients import launcher


def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Serve the registry in APPLE_HOME. The first start prints the admin token."""
    launcher.serve(host, port)
