"""Ordering students, and telling how one was taught."""

from collections.abc import Collection, Iterator

from pydantic import TypeAdapter, ValidationError
from sqlmodel import Session

from apple.api import students as api
from apple.api.base import Name
from apple.api.jobs import Job as Submitted
from apple.data.schema import Schema
from apple.models.sizes import within_limits
from apple.recipe import Device, Recipe
from apple.students.analysis import spend
from apple.students.defaults import student_recipe
from apple.students.pool import misfits
from apple.students.teaching import Pate
from apple_server.audit.log import record
from apple_server.caller import JOINT, Caller
from apple_server.datasets.service import find_dataset, latest_schema_version, schema_of
from apple_server.errors import ConflictError, InvalidError, NotFoundError
from apple_server.jobs.service import submit
from apple_server.models.service import model_named
from apple_server.models.versions import recipe_and_schema, require_ready
from apple_server.storage.tables import Dataset, Job, Model, Stage, State, Version
from apple_server.students.course import teachers_in
from apple_server.students.job import Order
from apple_server.students.pools import pool_sources
from apple_server.students.tables import PoolUse, Tuition, is_student

_NAME = TypeAdapter(Name)


def enrol(
    session: Session,
    caller: Caller,
    model: Model,
    version: Version,
    asked: api.Distilling,
    device: Device,
) -> Iterator[Submitted]:
    """Refuses now what the jobs would fail on."""
    dataset, pool = session.get_one(Dataset, model.dataset_id), find_dataset(session, asked.pool)
    caller.require_whole(dataset)
    caller.require_whole(pool)
    require_ready(session, model, version)
    if is_student(version):
        raise ConflictError(f'"{model.name}" is a student itself. Distil its teachers instead.')
    teachers, schema = recipe_and_schema(session, version)
    taught = {shard.label for shard in teachers_in(session, version)}
    pooled = _pool_labels(session, dataset, schema, pool)
    recipe = within_limits(student_recipe(teachers, schema, asked.recipe, asked.teaching), schema)

    session.merge(PoolUse(pool_id=pool.id, dataset_id=dataset.id))
    stem = asked.name or f"{model.name}-student"
    clearances = dict.fromkeys(tuple(sorted(set(labels))) for labels in asked.clearances)
    names = {"-".join([stem, *labels]): labels for labels in clearances}
    if len(names) < len(clearances):
        raise InvalidError("Two of these clearances give one name. Distil them under two names.")
    for name, labels in (names or {stem: tuple(sorted(taught | pooled))}).items():
        _require_some(labels, taught, f"{model.name}:{version.number} has no shard")
        _require_some(labels, pooled, f'The pool "{pool.name}" has no record')
        student = _student(session, caller, name, dataset, recipe)
        if not (asked.teaching.way or isinstance(recipe.teaching, Pate)) and _is_private(student):
            raise ConflictError(
                f'"{name}" is taught by PATE, and would lose its guarantee. Give PATE\'s options '
                "again, or --way distillation."
            )
        order = Order(
            model_id=student.id,
            recipe=recipe,
            device=device,
            teachers_id=version.id,
            pool_id=pool.id,
            label=JOINT.join(labels),
        )
        parameters = order.model_dump(mode="json")
        job = Job(kind="distill", dataset_id=dataset.id, model_id=student.id, parameters=parameters)
        yield submit(session, caller, job)


def describe_student(
    session: Session, caller: Caller, model: Model, version: Version
) -> api.Student:
    teaching = Recipe.model_validate(version.recipe).teaching
    if not (teaching and (tuition := session.get(Tuition, version.id))):
        raise NotFoundError(f'"{model.name}" is no student. `apple distill` makes one from it.')
    caller.require(tuition.label)
    teachers = session.get_one(Version, tuition.teachers_id)
    described = api.Student(
        model=model.name,
        version=version.number,
        teachers=f"{session.get_one(Model, teachers.model_id).name}:{teachers.number}",
        pool=session.get_one(Dataset, tuition.pool_id).name,
        clearance=tuition.label.split(JOINT),
        teaching=teaching,
        epsilon=spend(teaching).epsilon(teaching.delta) if isinstance(teaching, Pate) else None,
    )
    labels = session.get(Stage, tuition.labels_id) if tuition.labels_id else None
    if not (labels and labels.state == State.CLEAN and (figures := labels.summary)):
        return described
    told = {"asked": figures["asked"], "answered": figures["answered"]}
    if caller.role == "admin":
        told["unsanitised"] = api.Unsanitised(data_dependent_epsilon=figures["epsilon"])
    return described.model_copy(update=told)


def _pool_labels(session: Session, dataset: Dataset, schema: Schema, pool: Dataset) -> set[str]:
    if pool.id == dataset.id:
        raise ConflictError(
            f'"{pool.name}" is the teachers\' own dataset, which a student would then see. '
            "Add other records to a dataset of their own, and name that as the pool."
        )
    if not (sources := pool_sources(session, pool.id)):
        raise ConflictError(f"The pool has no records. `apple add {pool.name} FILE` adds some.")
    if wrong := list(misfits(schema_of(session, pool, latest_schema_version(pool)), schema)):
        raise ConflictError(f'The teachers cannot read "{pool.name}": {"; ".join(wrong)}.')
    return {source.label for source in sources}


def _is_private(student: Model) -> bool:
    return isinstance(Recipe.model_validate(student.recipe).teaching, Pate)


def _require_some(labels: Collection[str], held: set[str], lack: str) -> None:
    if held.isdisjoint(labels):
        remedy = f"Add one of its labels to the clearance: {', '.join(sorted(held))}."
        under = f" under {', '.join(labels)}. {remedy}" if held else ". Train it on some records."
        raise ConflictError(lack + under)


def _student(
    session: Session, caller: Caller, name: str, dataset: Dataset, recipe: Recipe
) -> Model:
    if model := model_named(session, name):
        if is_student(model) and model.dataset_id == dataset.id:
            return model
        raise ConflictError(
            f'Model "{name}" exists, and is no student of "{dataset.name}". Choose another --name.'
        )
    try:
        _NAME.validate_python(name)
    except ValidationError:
        raise InvalidError(f'"{name}" is too long for a model. Choose a shorter --name.') from None
    model = Model(name=name, dataset_id=dataset.id, recipe=recipe.model_dump(mode="json"))
    session.add(model)
    session.flush()
    record(session, caller.name, "model.created", model=name, dataset=dataset.name)
    return model
