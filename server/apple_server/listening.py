"""The socket, its certificate, and the HTTP server on it."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import uvicorn
from fastapi import FastAPI

from apple.errors import AppleError


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str | None
    """An admin's, where this start made one."""
    home: Path


@dataclass(frozen=True)
class Tls:
    """Two PEM files. They are tried at once, since uvicorn's errors name neither."""

    certificate: Path
    key: Path

    def __post_init__(self) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            for path in (self.certificate, self.key):
                path.open("rb").close()
            context.load_cert_chain(self.certificate, self.key, self._refuse_password)
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise AppleError(
                    f"{self.key} is not the key of {self.certificate}. Give the pair."
                ) from None
            cause = error.reason or "not PEM"
            raise AppleError(
                f"{self.certificate} and {self.key} cannot be used for TLS ({cause}). "
                "Give a certificate with its chain, and its private key, both in PEM."
            ) from None
        except OSError as error:
            raise AppleError(f"{error.filename} cannot be read: {error.strerror}.") from None

    def _refuse_password(self) -> NoReturn:
        raise AppleError(
            f"{self.key} is under a password. `openssl pkey -in KEY -out NEW` writes it without."
        )


def listen(host: str, port: int) -> socket.socket:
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


def url_of(listener: socket.socket, tls: Tls | None = None) -> str:
    host, port = listener.getsockname()[:2]
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def serve_here(app: FastAPI, listener: socket.socket, tls: Tls | None) -> None:
    uvicorn.Server(_config(app, tls)).run([listener])


@contextmanager
def served_aside(app: FastAPI, listener: socket.socket, tls: Tls | None = None) -> Iterator[None]:
    server = _PromptServer(_config(app, tls))
    if tls:  # so that the caller may delete its files
        server.config.load()
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.stop()
        thread.join()


class _PromptServer(uvicorn.Server):
    """uvicorn polls for its stop and then pauses, which would add up to 0.2 s to each command."""

    _loop: asyncio.AbstractEventLoop | None = None

    def stop(self) -> None:
        self.should_exit = True
        if self._loop:
            with suppress(RuntimeError):  # it saw the flag first, and its loop has closed
                self._loop.call_soon_threadsafe(self._ticking.cancel)

    async def main_loop(self) -> None:
        self._ticking = asyncio.create_task(super().main_loop())
        self._loop = asyncio.get_running_loop()
        await asyncio.wait([self._ticking])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self.server_state.tasks:  # requests under way get their time
            await super().shutdown(sockets)
            return
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        await asyncio.sleep(0)  # a transport closes its socket on the loop's next turn


def _config(app: FastAPI, tls: Tls | None) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        lifespan="off",
        access_log=False,
        log_config=None,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
