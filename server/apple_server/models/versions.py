"""Versions, and the aliases that name them."""

from collections.abc import Sequence

from sqlmodel import Session, col, insert, select

from apple.api import models as api
from apple.api.models import LATEST
from apple.data.schema import Schema
from apple.models.ensemble import version_digest
from apple.recipe import Recipe
from apple_server.datasets.service import schema_of
from apple_server.errors import InvalidError, NotFoundError, RevokedError
from apple_server.graph.builder import Build
from apple_server.graph.stages import heads, stages_of
from apple_server.storage.tables import Alias, Dataset, Job, Model, Version, VersionStage


def is_number(ref: str) -> bool:
    return ref.isascii() and ref.isdigit()


def numbered(session: Session, model_id: int, number: int) -> Version | None:
    query = select(Version).where(Version.model_id == model_id, Version.number == number)
    return session.exec(query).first()


def aliased(session: Session, model_id: int, alias: str) -> Version | None:
    query = select(Version).join(Alias).where(Alias.model_id == model_id, Alias.name == alias)
    return session.exec(query).first()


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
    if version.revoked_at is None:
        return
    heir = last_heir(session, version)
    revoked = f"{model.name}:{version.number} was revoked, because it held data that was forgotten."
    if heir.revoked_at is None:
        remedy = f"Use its successor, {model.name}:{heir.number}."
        raise RevokedError(f"{revoked} {remedy}", successor=heir.number)
    if aliases_of(session, heir) and (job := open_erasure(session, model.dataset_id)):
        raise RevokedError(f"{revoked} Job {job.id} is building its successor.", job=job.id)
    remedy = f"`apple successor {model.name}:{version.number}` builds it without that data."
    raise RevokedError(f"{revoked} {remedy}")


def open_erasure(session: Session, dataset_id: int) -> Job | None:
    unfinished = col(Job.status).in_(("queued", "running", "failed"))
    query = select(Job).where(Job.dataset_id == dataset_id, Job.kind == "erase", unfinished)
    return session.exec(query).first()


def recipe_and_schema(session: Session, version: Version) -> tuple[Recipe, Schema]:
    recipe = Recipe.model_validate(version.recipe)
    dataset = session.get_one(Dataset, session.get_one(Model, version.model_id).dataset_id)
    return recipe, schema_of(session, dataset, recipe.schema_version)


def publish(session: Session, model_id: int, build: Build) -> Version:
    model = session.get_one(Model, model_id)
    model.last_version += 1
    last = heads(build.stages, build.recipe.shards == "each")
    version = Version(
        model_id=model.id,
        number=model.last_version,
        recipe=build.recipe.model_dump(mode="json"),
        device=build.device,
        records=sum(stage.seen for stage in last),
        stages=len(build.stages),
        digest=version_digest([stage.digest or "" for stage in last]),
    )
    session.add(version)
    session.flush()
    if links := [{"version_id": version.id, "stage_id": stage.id} for stage in build.stages]:
        session.exec(insert(VersionStage), params=links)
    return version


def aliases_of(session: Session, version: Version) -> Sequence[Alias]:
    query = select(Alias).where(Alias.version_id == version.id)
    return session.exec(query.order_by(col(Alias.name))).all()


def point(session: Session, alias: str, version: Version) -> None:
    session.merge(Alias(model_id=version.model_id, name=alias, version_id=version.id))


def set_alias(session: Session, model: Model, alias: str, ref: str) -> api.Alias:
    _require_own(alias)
    version = find_version(session, model, ref)
    require_ready(session, model, version)
    point(session, alias, version)
    return api.Alias(model=model.name, alias=alias, version=version.number)


def remove_alias(session: Session, model: Model, alias: str) -> api.Alias:
    _require_own(alias)
    version = find_version(session, model, alias)
    session.delete(session.get_one(Alias, (model.id, alias)))
    return api.Alias(model=model.name, alias=alias, version=version.number)


def describe_version(session: Session, version: Version) -> api.Version:
    model = session.get_one(Model, version.model_id)
    return api.Version.model_validate(
        version.model_dump(include=set(api.Version.model_fields))
        | {
            "model": model.name,
            "version": version.number,
            "status": "revoked" if version.revoked_at else "ready",
            "dataset": session.get_one(Dataset, model.dataset_id).name,
            "stages_total": version.stages,
            "aliases": [alias.name for alias in aliases_of(session, version)],
        }
    )


def detail_version(session: Session, version: Version) -> api.VersionDetail:
    stages = [
        stage.model_dump(include=set(api.Stage.model_fields))
        | {"slice": stage.position, "records": stage.seen}
        | ({} if stage.state == "clean" else {"digest": None, "loss": None})
        for stage in stages_of(session, version.id)
    ]
    summary = dict(describe_version(session, version))
    return api.VersionDetail.model_validate(summary | {"stages": stages})


def _require_own(alias: str) -> None:
    if alias == LATEST:
        raise InvalidError(f'"{LATEST}" is moved by training alone. Choose another name.')
    if is_number(alias):
        raise InvalidError(f'An alias "{alias}" would read as a version. Put a letter in it.')
