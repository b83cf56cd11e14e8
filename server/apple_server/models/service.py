"""Models and their recipes."""

from sqlalchemy import bindparam
from sqlmodel import Session, select

from apple.api import models as api
from apple.models.defaults import write_out
from apple.models.sizes import within_limits
from apple.recipe import Recipe, RecipeChoices
from apple_server.audit.log import record
from apple_server.caller import Caller
from apple_server.datasets.service import (
    dataset_named,
    find_dataset,
    latest_schema_version,
    schema_of,
)
from apple_server.errors import ConflictError, InvalidError, NotFoundError
from apple_server.models.tables import ModelNote, Note, Protection
from apple_server.storage.tables import Alias, Dataset, Model, Version
from apple_server.students.closing import is_closed

_NAMED = select(Model).where(Model.name == bindparam("name"))


def model_named(session: Session, name: str) -> Model | None:
    return session.exec(_NAMED, params={"name": name}).first()


def find_model(session: Session, name: str) -> Model:
    if model := model_named(session, name):
        return model
    raise NotFoundError(f'There is no model "{name}". `apple models` lists them.')


def create_model(session: Session, caller: Caller, new: api.NewModel) -> Model:
    if model_named(session, new.name):
        raise ConflictError(f'Model "{new.name}" exists already. Train it, or choose another name.')
    dataset = find_dataset(session, new.dataset) if new.dataset else _obvious(session, new.name)
    recipe = recipe_from(session, dataset, new.recipe, None)
    model = Model(name=new.name, dataset_id=dataset.id, recipe=recipe.model_dump(mode="json"))
    session.add(model)
    session.flush()
    record(session, caller.name, "model.created", model=model.name, dataset=dataset.name)
    return model


def recipe_from(
    session: Session, dataset: Dataset, choices: RecipeChoices, base: Recipe | None
) -> Recipe:
    version = choices.schema_version or (base.schema_version if base else "latest")
    number = latest_schema_version(dataset) if version == "latest" else version
    schema = schema_of(session, dataset, number)
    return within_limits(write_out(choices, schema, number, base), schema, base)


def describe_model(session: Session, model: Model) -> api.Model:
    aliases = select(Alias.name, Version.number).join(Version).where(Alias.model_id == model.id)
    protected = select(Protection.alias).where(Protection.model_id == model.id)
    note = session.get(ModelNote, model.id) or Note()
    return api.Model(
        name=model.name,
        dataset=session.get_one(Dataset, model.dataset_id).name,
        recipe=Recipe.model_validate(model.recipe),
        description=note.description,
        tags=note.tags,
        aliases=dict(session.exec(aliases).all()),
        protected_aliases=sorted(session.exec(protected)),
        closed=is_closed(session, model),
        alert_margin=model.alert_margin,
        created_at=model.created_at,
    )


def _obvious(session: Session, model: str) -> Dataset:
    datasets = session.exec(select(Dataset).limit(10)).all()
    if dataset := (datasets[0] if len(datasets) == 1 else dataset_named(session, model)):
        return dataset
    if not datasets:
        raise ConflictError("There is no dataset to train on. `apple add` makes one.")
    names = ", ".join(dataset.name for dataset in datasets)
    raise InvalidError(f'Model "{model}" is new. Name its dataset with --dataset, such as {names}.')
