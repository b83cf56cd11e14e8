"""Issuing and revoking tokens."""

import secrets

from sqlmodel import Session, col, select

from apple.api import tokens as api
from apple_server.audit.log import record
from apple_server.caller import FIRST_TOKEN_FILE, token_hash
from apple_server.errors import ConflictError, NotFoundError
from apple_server.storage.files import write_durably
from apple_server.storage.store import Store
from apple_server.storage.tables import SYSTEM, Token

READER_CLEARANCES = ("public", "internal")


def new_secret() -> str:
    return f"apple_{secrets.token_urlsafe(32)}"


def issue(session: Session, actor: str, new: api.NewToken) -> api.IssuedToken:
    if session.exec(select(Token).where(Token.name == new.name)).first():
        raise ConflictError(f'Token "{new.name}" exists already. Revoke it, or take another name.')
    secret = new_secret()
    usual = READER_CLEARANCES if new.role == "reader" else "all"
    chosen = usual if new.clearances is None else new.clearances
    clearances = None if chosen == "all" else sorted(set(chosen))
    token = Token(name=new.name, role=new.role, clearances=clearances, hash=token_hash(secret))
    session.add(token)
    record(session, actor, "token.created", token=new.name, role=new.role, clearances=clearances)
    return api.IssuedToken(**dict(describe_token(session, token)), token=secret)


def issue_first(store: Store) -> str | None:
    """A server that no admin could reach would be of no use, so then it makes a token."""
    with store.db.write() as session:
        tokens = session.exec(select(Token).order_by(col(Token.id))).all()
        if any(token.role == "admin" for token in tokens):
            return None
        name = "admin"
        while name in {token.name for token in tokens}:
            name += "_"
        secret = issue(session, SYSTEM, api.NewToken(name=name, role="admin")).token
        (store.home / FIRST_TOKEN_FILE).unlink(missing_ok=True)
        write_durably(store.home / FIRST_TOKEN_FILE, f"{secret}\n".encode())
    return secret


def revoke(session: Session, actor: str, name: str) -> api.Token:
    token = session.exec(select(Token).where(Token.name == name)).first()
    if token is None:
        raise NotFoundError(f'There is no token "{name}". `apple token list` lists them.')
    session.delete(token)
    record(session, actor, "token.revoked", token=name)
    return describe_token(session, token)


def describe_token(_: Session, token: Token) -> api.Token:
    return api.Token.model_validate(
        token.model_dump(include=set(api.Token.model_fields))
        | {"clearances": "all" if token.clearances is None else token.clearances}
    )
