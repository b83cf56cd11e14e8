"""Who may use a route."""

import secrets
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from apple.api.tokens import Role
from apple_server.caller import FIRST_TOKEN_FILE, OWNER, Caller, holder_of
from apple_server.errors import ForbiddenError, UnauthorizedError
from apple_server.web.dependencies import Context, context

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def caller_for(registry: Context, token: str) -> Caller | None:
    own = registry.owner_token
    if own and secrets.compare_digest(token.encode(), own.encode()):
        return OWNER
    with registry.store.db.read() as session:
        return holder_of(session, token)


async def authenticate(request: Request, bearer: Bearer) -> Caller:
    """Never cached, so a revocation holds at once."""
    registry, caller = context(request), None
    # SQLite gives one row by its key at once. A server may be slow, and would stop every request.
    if bearer and registry.settings.database_url:
        caller = await run_in_threadpool(caller_for, registry, bearer.credentials)
    elif bearer:
        caller = caller_for(registry, bearer.credentials)
    request.app.state.rates.count(caller, request.client)
    if caller:
        return caller
    if bearer is None:
        raise UnauthorizedError(
            "This needs a token: set APPLE_TOKEN, or send `Authorization: Bearer TOKEN`. "
            f"The server's first start left one in the file {FIRST_TOKEN_FILE} in its home."
        )
    raise UnauthorizedError(
        "The token is unknown or revoked. An admin can make one with `apple token create`."
    )


Anyone = Annotated[Caller, Depends(authenticate)]


def _one_of(*roles: Role) -> Callable[[Caller], Awaitable[Caller]]:
    allowed = dict.fromkeys((*roles, "admin"))

    async def require(caller: Anyone) -> Caller:
        if caller.role not in allowed:
            raise ForbiddenError(
                f"The token has the role {caller.role}, and this needs {' or '.join(allowed)}."
            )
        return caller

    return require


Trainer = Annotated[Caller, Depends(_one_of("trainer"))]
Eraser = Annotated[Caller, Depends(_one_of("eraser"))]
TrainerOrEraser = Annotated[Caller, Depends(_one_of("trainer", "eraser"))]
Admin = Annotated[Caller, Depends(_one_of())]
