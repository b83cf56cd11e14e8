"""The one door from the clients to the server, opened late so that the SDK imports quickly."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from apple.api.backups import Restored
from apple.api.base import Body


class Listening(Body):
    url: str
    home: Path
    token: str | None
    """An admin's, where this start made one."""

    @property
    def dashboard(self) -> str:
        """It logs in, if there is a token. A browser sends no fragment, so no log can keep it."""
        return f"{self.url}/#token={self.token}" if self.token else f"{self.url}/"


class Working(Body):
    database: str


def serve(
    host: str,
    port: int,
    tls: tuple[Path, Path] | None,
    ready: Callable[[Listening], None],
    site_port: int | None = None,
) -> None:
    """`tls` is a certificate and its key."""
    from apple_server import listening, serving

    serving.serve(
        host,
        port,
        tls=listening.Tls(*tls) if tls else None,
        ready=lambda endpoint: ready(Listening(**vars(endpoint))),
        site_port=site_port,
    )


def work(ready: Callable[[Working], None]) -> None:
    from apple_server import serving

    serving.work(ready=lambda database: ready(Working(database=database)))


def restore(
    file: Path, passphrase: str, home: Path | None, journal: Path | None, without_journal: bool
) -> Restored:
    from apple_server import serving, settings
    from apple_server.backups import restoring

    into = settings.load_settings(home)
    restored = restoring.restore(into, file, passphrase, journal, without_journal)
    restored.unfinished = serving.finish_erasures(into.home)
    return restored


@contextmanager
def embedded(home: Path | None = None, sites: bool = False) -> Iterator[Listening]:
    """Runs the registry of a folder inside this process."""
    from apple_server import serving

    with serving.embedded(home, sites=sites) as endpoint:
        yield Listening(**vars(endpoint))
