"""Aliases: movable names for versions."""

from sqlmodel import Session

from apple.api import models as api
from apple.api.models import LATEST
from apple_server.audit.log import record
from apple_server.errors import InvalidError
from apple_server.models.versions import find_version, is_number, require_ready
from apple_server.storage.tables import Alias, Model, Version
from apple_server.tokens.caller import Caller


def point(session: Session, actor: str, name: str, version: Version) -> None:
    """Every move of an alias comes through here: a caller's, a training's and a forget's."""
    alias = session.get(Alias, (version.model_id, name))
    if alias and alias.version_id == version.id:
        return
    former = session.get_one(Version, alias.version_id).number if alias else None
    alias = alias or Alias(model_id=version.model_id, name=name, version_id=version.id)
    alias.version_id = version.id
    session.add(alias)
    model = session.get_one(Model, version.model_id).name
    record(
        session,
        actor,
        "alias.moved",
        model=model,
        alias=name,
        version=version.number,
        former=former,
    )


def set_alias(session: Session, caller: Caller, model: Model, alias: str, ref: str) -> api.Alias:
    _require_own(alias)
    version = find_version(session, model, ref)
    require_ready(session, model, version)
    point(session, caller.name, alias, version)
    return api.Alias(model=model.name, alias=alias, version=version.number)


def remove_alias(session: Session, caller: Caller, model: Model, alias: str) -> api.Alias:
    _require_own(alias)
    version = find_version(session, model, alias)
    session.delete(session.get_one(Alias, (model.id, alias)))
    record(
        session, caller.name, "alias.removed", model=model.name, alias=alias, former=version.number
    )
    return api.Alias(model=model.name, alias=alias, version=version.number)


def _require_own(alias: str) -> None:
    if alias == LATEST:
        raise InvalidError(f'"{LATEST}" is moved by training alone. Choose another name.')
    if is_number(alias):
        raise InvalidError(f'An alias "{alias}" would read as a version. Put a letter in it.')
