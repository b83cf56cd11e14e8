"""The one door from the clients to the server, opened late so that the SDK imports quickly."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def serve(host: str, port: int, home: Path | None = None) -> None:
    from apple_server import serving

    serving.serve(host, port, home)


@contextmanager
def embedded(home: Path | None = None) -> Iterator[tuple[str, str]]:
    """Runs the registry of a folder inside this process, and gives its URL and a token."""
    from apple_server import serving

    with serving.embedded(home) as endpoint:
        yield endpoint.url, endpoint.token
