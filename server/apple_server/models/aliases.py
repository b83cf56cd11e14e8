"""Aliases: movable names for versions, each with its history."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from apple.api import models as api
from apple.api.catalog import AliasAction, Cause
from apple.api.models import LATEST
from apple_server.audit.log import record
from apple_server.caller import Caller
from apple_server.errors import ForbiddenError, InvalidError, NotFoundError
from apple_server.models.service import find_model
from apple_server.models.tables import AliasChange, Protection
from apple_server.models.versions import find_version, is_number, require_ready
from apple_server.storage.tables import Alias, Dataset, Model, Version

_RESOLVED = (
    select(Version.number, Version.revoked_at, Protection.alias)
    .join_from(Model, Alias)
    .join(Version, col(Version.id) == Alias.version_id)
    .outerjoin(
        Protection, (col(Protection.model_id) == Model.id) & (col(Protection.alias) == Alias.name)
    )
    .where(Model.name == bindparam("model"), Alias.name == bindparam("alias"))
)


@dataclass(frozen=True)
class _Hand:
    """Who changes an alias, and why."""

    model: Model
    alias: str
    by: str
    cause: Cause
    reason: str | None = None

    def note(
        self, session: Session, action: AliasAction, former: int | None, version: int | None
    ) -> None:
        """The reason is free text, and so stays out of the log, which nobody can correct."""
        change: dict[str, Any] = {"alias": self.alias, "version": version, "former": former}
        why: dict[str, Any] = {"by": self.by, "cause": self.cause, "reason": self.reason}
        session.add(AliasChange(model_id=self.model.id, action=action, **change, **why))
        record(session, self.by, f"alias.{action}", model=self.model.name, **change)


def resolve(session: Session, model: str, alias: str) -> api.Alias:
    found = session.connection().execute(_RESOLVED, {"model": model, "alias": alias}).first()
    if found is None:
        raise _unknown(find_model(session, model), alias)
    number, revoked_at, protection = found
    status: api.Status = "revoked" if revoked_at else "ready"
    return api.Alias(
        model=model, alias=alias, version=number, status=status, protected=bool(protection)
    )


def point(session: Session, actor: str, name: str, version: Version) -> None:
    """The registry's own moves, to a new training or to a successor. No protection stops them."""
    cause: Cause = "training" if version.predecessor is None else "erasure"
    _move(session, _Hand(session.get_one(Model, version.model_id), name, actor, cause), version)


def set_alias(
    session: Session, caller: Caller, model: Model, alias: str, target: api.AliasTarget
) -> api.Alias:
    _require_right(session, caller, model, alias)
    if target.protected and caller.role != "admin":
        raise ForbiddenError(f"Only an admin may protect an alias, and this is a {caller.role}.")
    version = find_version(session, model, str(target.version))
    require_ready(session, model, version)
    hand = _Hand(model, alias, caller.name, "request", target.reason)
    _move(session, hand, version)
    if target.protected is not None:
        _protect(session, hand, version, target.protected)
    session.flush()
    return resolve(session, model.name, alias)


def remove_alias(
    session: Session, caller: Caller, model: Model, alias: str, reason: str | None
) -> api.Alias:
    _require_right(session, caller, model, alias)
    removed = resolve(session, model.name, alias)
    session.delete(session.get_one(Alias, (model.id, alias)))
    hand = _Hand(model, alias, caller.name, "request", reason)
    hand.note(session, "removed", removed.version, None)
    return removed


def _move(session: Session, hand: _Hand, version: Version) -> None:
    alias = session.get(Alias, (version.model_id, hand.alias))
    if alias is None:
        session.add(Alias(model_id=version.model_id, name=hand.alias, version_id=version.id))
        hand.note(session, "moved", None, version.number)
    elif alias.version_id != version.id:
        former, alias.version_id = session.get_one(Version, alias.version_id), version.id
        hand.note(session, "moved", former.number, version.number)


def _protect(session: Session, hand: _Hand, version: Version, wanted: bool) -> None:
    protection = session.get(Protection, (hand.model.id, hand.alias))
    if wanted == bool(protection):
        return
    if protection:
        session.delete(protection)
    else:
        session.add(Protection(model_id=hand.model.id, alias=hand.alias))
    hand.note(session, "protected" if wanted else "unprotected", version.number, version.number)


def _require_right(session: Session, caller: Caller, model: Model, alias: str) -> None:
    caller.require_whole(session.get_one(Dataset, model.dataset_id))
    if alias == LATEST:
        raise InvalidError(
            f'"{LATEST}" is moved by training alone, and cannot be protected. Choose another name.'
        )
    if is_number(alias):
        raise InvalidError(f'An alias "{alias}" would read as a version. Put a letter in it.')
    protection = session.get(Protection, (model.id, alias))
    if protection and caller.role != "admin":
        raise ForbiddenError(f"{model.name}@{alias} is protected. Ask an admin to change it.")


def _unknown(model: Model, alias: str) -> NotFoundError:
    return NotFoundError(f'Model "{model.name}" has no alias {alias}. `apple models` lists them.')
