"""A write that is sent again under its `Idempotency-Key` gets the first answer again.

An answer can name ids, so it is stored encrypted under the request that it answers: only a caller
who brings those very bytes again can read it.
"""

import hashlib
from contextlib import suppress
from datetime import timedelta

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlmodel import col, delete
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from apple_server.errors import ConflictError, InvalidError
from apple_server.storage.store import Store
from apple_server.storage.tables import Replay, now
from apple_server.web.access import caller_for
from apple_server.web.dependencies import context
from apple_server.web.problems import respond
from apple_server.web.sizes import allow_upload
from apple_server.web.uploads import boundary_of, is_upload

KEPT = timedelta(days=1)
ABANDONED = timedelta(minutes=10)
READS = ("/predict", "/evaluate", "/search", "/trace", "/reshape", "/backups")
"""Posts whose answers come from data, and so must not be stored."""


class Idempotency:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        key = await _key_of(Request(scope)) if scope["type"] == "http" else None
        if key is None:
            return await self.app(scope, receive, send)

        store, body = context(Request(scope)).store, _Fingerprint(Request(scope), receive)
        if earlier := await run_in_threadpool(_claim, store, key):
            if is_upload(Request(scope)):
                allow_upload(scope)
            await body.drain()
            return await _again(earlier, body.cipher(store, key))(scope, receive, send)

        messages: list[Message] = []

        async def hold(message: Message) -> None:
            messages.append(message)

        answer = None
        try:
            await self.app(scope, body.receive, hold)
            if messages[0]["status"] < 300:
                await body.drain()
                content = b"".join(message.get("body", b"") for message in messages)
                answer = _seal(body.cipher(store, key), b"%d%b" % (messages[0]["status"], content))
        finally:
            await run_in_threadpool(_settle, store, key, answer)
        for message in messages:
            await send(message)
        return None


class _Fingerprint:
    """Hashes a request as it passes, but for an upload's boundary, which differs each time."""

    def __init__(self, request: Request, receive: Receive) -> None:
        self._hash = hashlib.sha256(f"{request.method} {request.scope['path']}\n".encode())
        self._boundary, self._tail = boundary_of(request) or b"\0\0\0\0", b""
        self._receive, self._ended = receive, False

    async def receive(self) -> Message:
        message = await self._receive()
        self._ended = not message.get("more_body", False)
        *whole, rest = (self._tail + message.get("body", b"")).split(self._boundary)
        self._tail = rest[-len(self._boundary) :]
        self._hash.update(b"--".join([*whole, rest[: -len(self._boundary)]]))
        return message

    async def drain(self) -> None:
        while not self._ended:
            await self.receive()

    def cipher(self, store: Store, key: bytes) -> AESGCM:
        self._hash.update(self._tail)
        return AESGCM(store.pseudonyms.key("answer", key + self._hash.digest()))


async def _key_of(request: Request) -> bytes | None:
    """Keys are each token's own. A request with no valid token goes on, to be refused."""
    key = request.headers.get("idempotency-key")
    if not key or request.method == "GET" or request.scope["path"].endswith(READS):
        return None
    registry, token = context(request), request.headers.get("authorization", "").partition(" ")[2]
    if not await run_in_threadpool(caller_for, registry, token):
        return None
    return registry.store.pseudonyms.of("idempotency", f"{token} {key}")


def _claim(store: Store, key: bytes) -> Replay | None:
    with store.db.write() as session:
        age, unanswered = col(Replay.created_at), col(Replay.answer).is_(None)
        session.exec(delete(Replay).where(age < now() - KEPT))
        session.exec(delete(Replay).where(unanswered, age < now() - ABANDONED))
        if not (earlier := session.get(Replay, key)):
            session.add(Replay(key=key))
        return earlier


def _settle(store: Store, key: bytes, answer: bytes | None) -> None:
    """A request that failed changed nothing, so its key can be used again."""
    with store.db.write() as session:
        session.exec(delete(Replay).where(col(Replay.key) == key))
        if answer:
            session.add(Replay(key=key, answer=answer))


def _seal(cipher: AESGCM, answer: bytes) -> bytes:
    nonce = AESGCM.generate_key(128)[:12]
    return nonce + cipher.encrypt(nonce, answer, None)


def _again(earlier: Replay, cipher: AESGCM) -> Response:
    if earlier.answer is None:
        busy = "The first request with this Idempotency-Key has not ended. Ask again later."
        return respond(ConflictError(busy))
    with suppress(InvalidTag):
        answer = cipher.decrypt(earlier.answer[:12], earlier.answer[12:], None)
        headers = {"Idempotent-Replayed": "true"}
        return Response(answer[3:], int(answer[:3]), headers, media_type="application/json")
    return respond(
        InvalidError("This Idempotency-Key was used for another request. Use a new one.")
    )
