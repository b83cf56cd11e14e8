"""The one door from the clients to the server, opened late so that the SDK imports quickly."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from apple.api.base import Body


class Listening(Body):
    url: str
    home: Path
    token: str | None
    """An admin's, where this start made one."""


def serve(host: str, port: int, ready: Callable[[Listening], None]) -> None:
    from apple_server import serving

    serving.serve(host, port, ready=lambda endpoint: ready(Listening(**vars(endpoint))))


@contextmanager
def embedded(home: Path | None = None) -> Iterator[Listening]:
    """Runs the registry of a folder inside this process."""
    from apple_server import serving

    with serving.embedded(home) as endpoint:
        yield Listening(**vars(endpoint))
