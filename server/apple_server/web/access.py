"""Who may use a route."""

import secrets
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from apple.api.tokens import Role
from apple_server.errors import ForbiddenError, UnauthorizedError
from apple_server.tokens.service import FIRST_TOKEN_FILE, role_of
from apple_server.web.dependencies import Context, context

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def role_for(registry: Context, token: str) -> str | None:
    if registry.owner_token and secrets.compare_digest(
        token.encode(), registry.owner_token.encode()
    ):
        return "admin"
    with registry.store.db.read() as session:
        return role_of(session, token)


def caller_role(request: Request, bearer: Bearer) -> str:
    if bearer is None:
        raise UnauthorizedError(
            "This needs a token: set APPLE_TOKEN, or send `Authorization: Bearer TOKEN`. "
            f"The server's first start left one in the file {FIRST_TOKEN_FILE} in its home."
        )
    if role := role_for(context(request), bearer.credentials):
        return role
    raise UnauthorizedError(
        "The token is unknown or revoked. An admin can make one with `apple token create`."
    )


def _one_of(*roles: Role) -> Any:
    allowed = dict.fromkeys((*roles, "admin"))

    async def require(role: Annotated[str, Depends(caller_role)]) -> None:
        if role not in allowed:
            raise ForbiddenError(
                f"The token has the role {role}, and this needs {' or '.join(allowed)}."
            )

    return Depends(require)


Anyone = Depends(caller_role)
Trainer = _one_of("trainer")
Eraser = _one_of("eraser")
TrainerOrEraser = _one_of("trainer", "eraser")
Admin = _one_of()
