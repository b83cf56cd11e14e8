"""Datasets and the versions of their schemas."""

from sqlalchemy import bindparam
from sqlmodel import Session, col, func, select

from apple.api import datasets as api
from apple.data.schema import Schema
from apple.limits import limits
from apple_server.audit.log import record
from apple_server.caller import Caller
from apple_server.errors import ConflictError, NotFoundError
from apple_server.storage.tables import Dataset, SchemaVersion, Source

_NAMED = select(Dataset).where(Dataset.name == bindparam("name"))


def dataset_named(session: Session, name: str) -> Dataset | None:
    return session.exec(_NAMED, params={"name": name}).first()


def find_dataset(session: Session, name: str) -> Dataset:
    if dataset := dataset_named(session, name):
        return dataset
    raise NotFoundError(f'There is no dataset "{name}". `apple datasets` lists them.')


def create_dataset(session: Session, caller: Caller, name: str, schema: Schema | None) -> Dataset:
    if dataset_named(session, name):
        raise ConflictError(f'Dataset "{name}" exists already. Add to it, or choose another name.')
    dataset = Dataset(name=name)
    session.add(dataset)
    session.flush()
    record(session, caller.name, "dataset.created", dataset=name)
    if schema:
        add_schema(session, caller, dataset, schema)
    return dataset


def add_schema(session: Session, caller: Caller, dataset: Dataset, schema: Schema) -> None:
    schema.within(limits())
    dataset.schema_version = (dataset.schema_version or 0) + 1
    body = schema.model_dump(mode="json")
    session.add(SchemaVersion(dataset_id=dataset.id, version=dataset.schema_version, body=body))
    record(session, caller.name, "schema.set", dataset=dataset.name, version=dataset.schema_version)


def latest_schema_version(dataset: Dataset) -> int:
    if dataset.schema_version is None:
        raise ConflictError(f'Dataset "{dataset.name}" has no schema yet. Add a file to it first.')
    return dataset.schema_version


def schema_of(session: Session, dataset: Dataset, version: int | None = None) -> Schema:
    latest = latest_schema_version(dataset)
    if stored := session.get(SchemaVersion, (dataset.id, version or latest)):
        return Schema.model_validate(stored.body)
    raise NotFoundError(
        f'Dataset "{dataset.name}" has no schema version {version}. Its latest is {latest}.'
    )


def extend_schema(
    session: Session, caller: Caller, dataset: Dataset, change: api.SchemaChange
) -> None:
    if change.add_classes or change.add_columns:
        schema = schema_of(session, dataset).extended(change.add_classes, change.add_columns)
        add_schema(session, caller, dataset, schema)


def describe_schema(session: Session, dataset: Dataset, version: int | None) -> api.SchemaVersion:
    return api.SchemaVersion(
        dataset=dataset.name,
        version=version or latest_schema_version(dataset),
        schema_=schema_of(session, dataset, version),
    )


def describe_dataset(caller: Caller, session: Session, dataset: Dataset) -> api.Dataset:
    totals = select(func.count(), func.coalesce(func.sum(Source.records), 0))
    sources, records = session.exec(
        totals.where(Source.dataset_id == dataset.id, caller.cleared(col(Source.label)))
    ).one()
    return api.Dataset(
        name=dataset.name,
        schema_=schema_of(session, dataset) if dataset.schema_version else None,
        schema_version=dataset.schema_version,
        records=records,
        sources=sources,
        created_at=dataset.created_at,
    )


def find_source(session: Session, dataset: Dataset, name: str) -> Source:
    query = select(Source).where(Source.dataset_id == dataset.id, Source.name == name)
    if source := session.exec(query).first():
        return source
    raise NotFoundError(
        f'"{dataset.name}" has no source "{name}". `apple sources {dataset.name}` lists them.'
    )


def describe_source(_: Session, source: Source) -> api.Source:
    return api.Source.model_validate(source.model_dump(include=set(api.Source.model_fields)))
