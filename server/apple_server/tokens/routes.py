from fastapi import APIRouter
from sqlmodel import col, select

from apple.api import tokens as api
from apple.api.base import Page
from apple_server.storage.tables import Token
from apple_server.tokens.service import describe_token, issue, revoke
from apple_server.web.access import Admin, Anyone
from apple_server.web.dependencies import StoreDep
from apple_server.web.paging import Paging

router = APIRouter(prefix="/tokens", tags=["tokens"])


@router.post("", status_code=201)
def create_token(body: api.NewToken, store: StoreDep, caller: Admin) -> api.IssuedToken:
    with store.db.write() as session:
        return issue(session, caller.name, body)


@router.get("")
def list_tokens(store: StoreDep, paging: Paging, _: Admin) -> Page[api.Token]:
    with store.db.read() as session:
        return paging.page(session, select(Token), col(Token.id), describe_token)


@router.get("/self")
async def get_holder(caller: Anyone) -> api.Holder:
    """The name, the role and the clearances of the token that asks."""
    labels = "all" if caller.clearances is None else sorted(caller.clearances)
    return api.Holder.model_validate(vars(caller) | {"clearances": labels})


@router.delete("/{name}")
def revoke_token(name: str, store: StoreDep, caller: Admin) -> api.Token:
    with store.db.write() as session:
        return revoke(session, caller.name, name)
