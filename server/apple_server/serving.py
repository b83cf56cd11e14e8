"""Running the service: for others on a port, or inside a process that works on a folder."""

import gc
import ipaddress
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path

from apple_server.app import create_app
from apple_server.backups.inventory import open_erasures
from apple_server.backups.opening import open_store
from apple_server.erasures.sources import expire_sources
from apple_server.fleet.line import Line
from apple_server.jobs.chores import Chores
from apple_server.jobs.runner import Runner
from apple_server.listening import Endpoint as Endpoint
from apple_server.listening import Tls, listen, serve_here, served_aside, url_of
from apple_server.monitoring.logs import log_to_stderr
from apple_server.settings import load_settings
from apple_server.sites.keeper import Keeper, mark_offline
from apple_server.tokens.service import issue_first, new_secret
from apple_server.tuning.kept import worker_count
from apple_server.web.dependencies import Context
from apple_server.work import CHORES, JOBS
from apple_server.workers.choice import crew_for
from apple_server.workers.crew import Crew

IN_THE_CLEAR = (
    "Other machines can reach this port, and tokens and records cross it in the clear. "
    "Give --tls-cert and --tls-key, or put a proxy with TLS in front of it."
)
YOUNG_OBJECTS = 10_000
"""Between two collections. With Python's 700, a forget has several that find next to nothing."""


def serve(
    host: str,
    port: int,
    home: Path | None = None,
    tls: Tls | None = None,
    *,
    ready: Callable[[Endpoint], None],
    site_port: int | None = None,
) -> None:
    """Serves until it is interrupted or terminated. `ready` hears where, once it listens."""
    log_to_stderr(load_settings(home).log_level)
    opening = _open(home, None, None, site_host=host, site_port=site_port)
    with listen(host, port) as listener, opening as (context, _):
        token = issue_first(context.store)
        if not (tls or ipaddress.ip_address(listener.getsockname()[0]).is_loopback):
            logging.getLogger(__name__).warning(IN_THE_CLEAR)
        context.store.sweep_abandoned()
        if context.settings.jobs:
            context.crew.warm()
        import_module("apple.models.dense")  # or the first prediction would wait for torch
        app = create_app(context)
        _collect_less()
        ready(Endpoint(url_of(listener, tls), token, context.store.home))
        # uvicorn raises the signal again once it has stopped; the jobs are yet to be put back.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            serve_here(app, listener, tls)


def work(home: Path | None = None, *, ready: Callable[[str], None]) -> None:
    """Takes jobs until it is interrupted or terminated. `ready` hears whose, by its database."""
    log_to_stderr(load_settings(home).log_level)
    with _open(home, None, None, worker=True) as (context, _), suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        context.crew.warm()
        _collect_less()
        ready(context.store.db.place)
        threading.Event().wait()


@contextmanager
def embedded(
    home: Path | None = None, crew: Crew | None = None, sites: bool = False
) -> Iterator[Endpoint]:
    """The same service in a thread, with a token of its own. A `crew` that is given is shared.

    With `sites` it serves those too, on loopback.
    """
    token = new_secret()
    opening = _open(home, crew, token, "127.0.0.1" if sites else None, usual_port=0)
    with listen("127.0.0.1", 0) as listener, opening as (context, runner):
        # With no server that stays up, nobody else would end an erasure that was cut short.
        runner.finish_erasures()
        with served_aside(create_app(context), listener):
            yield Endpoint(url_of(listener), token, context.store.home)
        runner.finish_erasures()


def finish_erasures(home: Path, crew: Crew | None = None) -> list[int]:
    """Works on a folder and serves nothing. Gives the erasures that could not be ended."""
    with _open(home, crew, None, worker=True) as (context, runner):
        runner.finish_erasures()
        with context.store.db.read() as session:
            return open_erasures(session)


def _collect_less() -> None:
    """For a process that is APPLE's own, once it has started."""
    gc.freeze()  # or each collection walks all that was imported
    gc.set_threshold(YOUNG_OBJECTS)


@contextmanager
def _open(
    home: Path | None,
    crew: Crew | None,
    token: str | None,
    site_host: str | None = None,
    site_port: int | None = None,
    usual_port: int | None = None,
    worker: bool = False,
) -> Iterator[tuple[Context, Runner]]:
    settings = load_settings(home)
    settings.jobs |= worker
    ports = (site_port, settings.site_port, usual_port if site_host else None)
    settings.site_port = next((port for port in ports if port is not None), None)
    with ExitStack() as stack:
        store = stack.enter_context(open_store(settings))
        if not crew:
            crew = crew_for(settings, store.blobs, worker_count(settings))
            stack.callback(crew.close)
        stack.callback(store.holder.close)
        expire_sources(store)  # before anything is served
        context = Context(settings, store, crew, Line(settings), token, embedded)
        mark_offline(store, context.line)
        if site_host:
            keeper = Keeper(context, site_host)
            keeper.start()
            stack.callback(keeper.stop)
        runner = Runner(store, crew, context.line, JOBS, settings.lease_seconds)
        runner.start()
        stack.callback(runner.stop)
        chores = Chores(store, CHORES)
        chores.start()
        stack.callback(chores.stop)
        yield context, runner
