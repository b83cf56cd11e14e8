"""What a recipe puts out of an erasure's reach: a backbone, and choices made on the data."""

from collections.abc import Iterator

from sqlmodel import Session, col, select

from apple.backbones.choice import out_of_scope
from apple.models.shaping import chosen_in_view
from apple.recipe import Backbone
from apple_server.storage.tables import Erasure, ErasureJob, Job, Model, Version


def limits_of_recipes(session: Session, erasure: Erasure, scope: int | None) -> Iterator[str]:
    """`scope` is the dataset that was searched, or None for all."""
    yield from map(out_of_scope, _backbones(session, scope))
    yield from map(chosen_in_view, _reshaped(session, erasure))


def _backbones(session: Session, scope: int | None) -> list[Backbone]:
    """Also where nothing matched: a backbone may have seen someone whom the registry never had."""
    backbone = col(Version.recipe)["backbone"].as_string()
    query = select(backbone).select_from(Version).join(Model).where(backbone.is_not(None))
    if scope is not None:
        query = query.where(Model.dataset_id == scope)
    return sorted(set(map(Backbone.model_validate_json, session.exec(query.distinct()))), key=repr)


def _reshaped(session: Session, erasure: Erasure) -> list[str]:
    """Also those with no revoked version: the evaluation set was in view too."""
    erased = select(Job.dataset_id).join(ErasureJob).where(ErasureJob.erasure_id == erasure.id)
    models = select(Model).where(col(Model.dataset_id).in_(erased)).order_by(col(Model.name))
    return [model.name for model in session.exec(models) if model.recipe.get("data_in_view")]
