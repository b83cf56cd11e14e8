"""The port for sites: their own few routes, and behind those Flower's fleet routes."""

import asyncio
import time
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from sqlmodel import Session
from starlette.types import ASGIApp

from apple.federation import messages
from apple.graph.plan import slice_key
from apple_server.errors import InvalidError
from apple_server.fleet.line import Line
from apple_server.sites import answers, holdings, service
from apple_server.web import problems
from apple_server.web.access import Bearer
from apple_server.web.dependencies import Context, StoreDep, context
from apple_server.web.waiting import look

HOLD_SECONDS = 1.5
"""Well within the silence after which a site counts as offline."""

Shape = TypeVar("Shape", bound=messages.Message)

router = APIRouter(prefix=messages.PREFIX)


async def _token(bearer: Bearer, store: StoreDep) -> str:
    """Checked here before a body is read, and again in the transaction that acts on it."""
    token = bearer.credentials if bearer else ""
    await look(store, lambda session: service.site_with(session, token))
    return token


Token = Annotated[str, Depends(_token)]


@router.post("/enrol")
async def enrol(request: Request, store: StoreDep) -> messages.Terms:
    application = await _body(request, messages.Application, most_bytes=10_000)

    def write() -> messages.Terms:
        with store.db.write() as session:
            return service.terms_of(session, service.enrol(session, application))

    return await run_in_threadpool(write)


@router.get("/terms")
def terms(token: Token, store: StoreDep) -> messages.Terms:
    with store.db.read() as session:
        return service.terms_of(session, service.site_with(session, token))


@router.get("/holdings")
def sum_of_holdings(token: Token, store: StoreDep) -> messages.Tally:
    with store.db.read() as session:
        held = holdings.held_by(session, service.site_with(session, token))
    return messages.Tally(holdings=slice_key(held))


@router.put("/holdings", status_code=204)
async def report(request: Request, token: Token, store: StoreDep) -> None:
    digests = messages.each_digest((await _body(request, messages.Holdings)).records)

    def write() -> None:
        with store.db.write() as session:
            holdings.report(session, service.site_with(session, token), dict.fromkeys(digests))

    await run_in_threadpool(write)


@router.get("/inbox")
async def inbox(
    request: Request, token: Token, store: StoreDep, ready: bool = False
) -> messages.Inbox:
    """A site that is `ready` for rounds keeps one of these open, which is how it is seen online."""
    line: Line = context(request).line
    site = await look(store, lambda session: service.site_with(session, token))
    if ready:
        line.hear(site.id)
        deadline = time.monotonic() + HOLD_SECONDS
        while site.id not in line.with_mail and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    def read(session: Session) -> messages.Inbox:
        notices = answers.notices_for(store, session, service.site_with(session, token))
        return messages.Inbox(notices=notices, opening=line.opening)

    return await run_in_threadpool(store.read_blobs, read)


@router.post("/answers", status_code=204)
async def answer(request: Request, token: Token, store: StoreDep) -> None:
    body = await _body(request, messages.Answers)

    def write() -> None:
        with store.db.write() as session:
            answers.hear(session, service.site_with(session, token), body.answers)
        store.purge()
        store.news.ring()

    await run_in_threadpool(write)


@router.post("/withdraw")
def withdraw(token: Token, store: StoreDep) -> messages.Withdrawal:
    with store.db.write() as session:
        site = service.site_with(session, token)
        return messages.Withdrawal(site=site.name, erasure=holdings.withdraw(session, site))


def create_gateway(registry: Context, fleet: ASGIApp) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.context = registry
    problems.install(app)
    app.include_router(router)
    app.router.default = fleet
    return app


async def _body(request: Request, shape: type[Shape], most_bytes: int = 1 << 28) -> Shape:
    """FastAPI would read it before it knows the sender, and would not decode its bytes."""
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > most_bytes:
            raise InvalidError(f"The request has more than {most_bytes:,} bytes.")
    try:
        return shape.model_validate_json(content)
    except ValidationError:
        raise InvalidError("The request is not of this release of APPLE. Upgrade.") from None
