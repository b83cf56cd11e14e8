"""Finding versions, and following a revoked one to its successor."""

from collections.abc import Sequence

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from apple.data.schema import Schema
from apple.recipe import Recipe
from apple_server.errors import NotFoundError, RevokedError, UnavailableError
from apple_server.fleet.line import owing
from apple_server.fleet.names import mention, spelled_out
from apple_server.models.tables import CollectedVersion
from apple_server.privacy.tables import Withdrawal
from apple_server.storage.tables import (
    Alias,
    Job,
    Model,
    SchemaVersion,
    Stage,
    State,
    Version,
    VersionStage,
)

_NUMBERED = select(Version).where(
    Version.model_id == bindparam("model"), Version.number == bindparam("number")
)
_ALIASED = (
    select(Version)
    .join(Alias)
    .where(Alias.model_id == bindparam("model"), Alias.name == bindparam("alias"))
)

_OPEN_ERASURE = select(Job).where(
    Job.dataset_id == bindparam("dataset"),
    Job.kind == "erase",
    col(Job.status).in_(("queued", "running", "failed")),
)
_ALIASES = select(Alias).where(Alias.version_id == bindparam("version")).order_by(col(Alias.name))
_WITHDRAWN = select(Withdrawal.version_id).where(Withdrawal.version_id == bindparam("version"))
_SCHEMA = (
    select(SchemaVersion.body)
    .join(Model, col(Model.dataset_id) == SchemaVersion.dataset_id)
    .where(Model.id == bindparam("model"), SchemaVersion.version == bindparam("version"))
)


def is_number(ref: str) -> bool:
    return ref.isascii() and ref.isdigit()


def numbered(session: Session, model_id: int, number: int) -> Version | None:
    return session.exec(_NUMBERED, params={"model": model_id, "number": number}).first()


def aliased(session: Session, model_id: int, alias: str) -> Version | None:
    return session.exec(_ALIASED, params={"model": model_id, "alias": alias}).first()


def find_version(session: Session, model: Model, ref: str) -> Version:
    """By its number, or by an alias."""
    if not model.last_version:
        raise NotFoundError(f'Model "{model.name}" has no version yet. `apple train` makes one.')
    if not is_number(ref):
        found, kind = aliased(session, model.id, ref), "alias"
    else:
        found, kind = numbered(session, model.id, int(ref)) if len(ref) < 10 else None, "version"
    if found:
        return found
    raise NotFoundError(
        f'Model "{model.name}" has no {kind} {ref}. `apple versions {model.name}` lists them.'
    )


def last_heir(session: Session, version: Version) -> Version:
    """The end of its line of successors, which may be the version itself."""
    while version.successor and (heir := numbered(session, version.model_id, version.successor)):
        version = heir
    return version


def require_ready(session: Session, model: Model, version: Version) -> None:
    """For whatever needs the version as a whole."""
    require_unrevoked(session, model, version)
    own = select(Stage.id).join(VersionStage).where(VersionStage.version_id == version.id)
    if session.exec(own.where(Stage.state == State.WITHHELD).limit(1)).first():
        raise withheld(session, model, version)


def withheld(session: Session, model: Model, version: Version) -> UnavailableError:
    sites = spelled_out(session, ", ".join(map(mention, sorted(owing(session)))))
    return UnavailableError(
        f"{model.name}:{version.number} may hold someone who was forgotten, and these sites have "
        f"yet to say: {sites}. Ask again when they have, or forget those that will not be back."
    )


def require_unrevoked(session: Session, model: Model, version: Version) -> None:
    if version.revoked_at is None:
        return
    heir = last_heir(session, version)
    name, collected = f"{model.name}:{version.number}", session.get(CollectedVersion, version.id)
    revoked = (
        f"{name} was collected by `apple gc`, so its weights are gone."
        if collected
        else f"{name} was revoked, because it held data that was forgotten."
    )
    if heir.revoked_at is None:
        remedy = f"Use its successor, {model.name}:{heir.number}."
        raise RevokedError(f"{revoked} {remedy}", successor=heir.number)
    if is_withdrawn(session, heir):
        raise RevokedError(
            f"{revoked} The privacy budget could not pay for a successor, or a site refused it: "
            f"its erasure says which. Once that is mended, `apple successor {name}` builds one."
        )
    if aliases_of(session, heir) and (job := open_erasure(session, model.dataset_id)):
        raise RevokedError(f"{revoked} Job {job.id} is building its successor.", job=job.id)
    how = "again from the records that remain" if collected else "without that data"
    raise RevokedError(f"{revoked} `apple successor {name}` builds it {how}.")


def is_withdrawn(session: Session, version: Version) -> bool:
    """No erasure is going to give it a successor, though it has its aliases."""
    heirless = version.revoked_at is not None and version.successor is None
    return heirless and bool(session.exec(_WITHDRAWN, params={"version": version.id}).first())


def open_erasure(session: Session, dataset_id: int) -> Job | None:
    return session.exec(_OPEN_ERASURE, params={"dataset": dataset_id}).first()


def recipe_and_schema(session: Session, version: Version) -> tuple[Recipe, Schema]:
    recipe = Recipe.model_validate(version.recipe)
    pinned = {"model": version.model_id, "version": recipe.schema_version}
    return recipe, Schema.model_validate(session.exec(_SCHEMA, params=pinned).one())


def aliases_of(session: Session, version: Version) -> Sequence[Alias]:
    return session.exec(_ALIASES, params={"version": version.id}).all()
