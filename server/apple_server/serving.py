"""Running the service: for others on a port, or inside a process that works on a folder."""

import gc
import ipaddress
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import uvicorn

from apple.errors import AppleError
from apple_server.app import create_app
from apple_server.erasures.sources import expire_sources
from apple_server.jobs.chores import Chores
from apple_server.jobs.runner import Runner
from apple_server.settings import load_settings
from apple_server.storage.store import Store
from apple_server.tokens.service import issue_first, new_secret
from apple_server.web.dependencies import Context
from apple_server.work import CHORES, JOBS
from apple_server.workers.crew import Crew


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str | None
    """An admin's, where this start made one."""
    home: Path


def serve(
    host: str, port: int, home: Path | None = None, *, ready: Callable[[Endpoint], None]
) -> None:
    """Serves until it is interrupted or terminated. `ready` hears where, once it listens."""
    with _listen(host, port) as listener, _open(home, None, None) as (context, _):
        token = issue_first(context.store)
        if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            print("Other machines can reach this port. Put TLS in front of it.", file=sys.stderr)
        context.store.sweep_abandoned()
        context.crew.warm()
        import_module("apple.models.dense")  # or the first prediction would wait for torch
        gc.freeze()  # or each collection walks all that was imported
        ready(Endpoint(_url(listener), token, context.store.home))
        # uvicorn raises the signal again once it has stopped; the jobs are yet to be put back.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            _server(context).run([listener])


@contextmanager
def embedded(home: Path | None = None, crew: Crew | None = None) -> Iterator[Endpoint]:
    """The same service in a thread, with a token of its own. A `crew` that is given is shared."""
    token = new_secret()
    with _listen("127.0.0.1", 0) as listener, _open(home, crew, token) as (context, runner):
        # With no server that stays up, nobody else would end an erasure that was cut short.
        runner.finish_erasures()
        server = _server(context)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield Endpoint(_url(listener), token, context.store.home)
        finally:
            server.should_exit = True
            thread.join()
        runner.finish_erasures()


@contextmanager
def _open(
    home: Path | None, crew: Crew | None, token: str | None
) -> Iterator[tuple[Context, Runner]]:
    settings = load_settings(home)
    with ExitStack() as stack:
        store = Store(settings)
        stack.callback(store.db.close)
        crew = crew or stack.enter_context(closing(Crew(settings.workers)))
        expire_sources(store)  # before anything is served
        runner = Runner(store, crew, JOBS, settings.lease_seconds)
        runner.start()
        stack.callback(runner.stop)
        chores = Chores(store, CHORES)
        chores.start()
        stack.callback(chores.stop)
        yield Context(settings, store, crew, token), runner


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise AppleError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from None
    # Connections inherit this. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _server(context: Context) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(context),
        lifespan="off",
        access_log=False,
        log_config=None,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)
