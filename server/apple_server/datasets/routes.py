from functools import partial

from fastapi import APIRouter
from sqlmodel import Session, col, select

from apple.api import datasets as api
from apple.api.base import Page
from apple_server.datasets import records, service
from apple_server.datasets.service import describe_dataset, describe_source, find_dataset
from apple_server.storage.tables import Dataset, Record, Source
from apple_server.web.access import Anyone, Trainer, TrainerOrEraser
from apple_server.web.dependencies import Serial, StoreDep
from apple_server.web.paging import Paging

router = APIRouter(prefix="/datasets", tags=["datasets"])


@router.post("", status_code=201)
def create_dataset(body: api.NewDataset, store: StoreDep, caller: Trainer) -> api.Dataset:
    with store.db.write() as session:
        made = service.create_dataset(session, caller, body.name, body.schema_)
        return describe_dataset(caller, session, made)


@router.get("")
def list_datasets(store: StoreDep, paging: Paging, caller: Anyone) -> Page[api.Dataset]:
    with store.db.read() as session:
        return paging.page(
            session, select(Dataset), col(Dataset.id), partial(describe_dataset, caller)
        )


@router.get("/{dataset}")
def get_dataset(dataset: str, store: StoreDep, caller: Anyone) -> api.Dataset:
    with store.db.read() as session:
        return describe_dataset(caller, session, find_dataset(session, dataset))


@router.get("/{dataset}/schema")
def get_schema(dataset: str, store: StoreDep, version: Serial | None = None) -> api.SchemaVersion:
    with store.db.read() as session:
        return service.describe_schema(session, find_dataset(session, dataset), version)


@router.patch("/{dataset}/schema")
def extend_schema(
    dataset: str, body: api.SchemaChange, store: StoreDep, caller: Trainer
) -> api.SchemaVersion:
    with store.db.write() as session:
        found = find_dataset(session, dataset)
        service.extend_schema(session, caller, found, body)
        return service.describe_schema(session, found, None)


@router.get("/{dataset}/sources")
def list_sources(dataset: str, store: StoreDep, paging: Paging, caller: Anyone) -> Page[api.Source]:
    with store.db.read() as session:
        sources = select(Source).where(Source.dataset_id == find_dataset(session, dataset).id)
        sources = sources.where(caller.cleared(col(Source.label)))
        return paging.page(session, sources, col(Source.id), describe_source)


@router.get("/{dataset}/records")
def list_records(
    dataset: str, store: StoreDep, paging: Paging, caller: TrainerOrEraser
) -> Page[api.Record]:
    return search_records(dataset, api.RecordSearch(), store, paging, caller)


@router.post("/{dataset}/records/search")
def search_records(
    dataset: str, body: api.RecordSearch, store: StoreDep, paging: Paging, caller: TrainerOrEraser
) -> Page[api.Record]:
    def read(session: Session) -> Page[api.Record]:
        found = find_dataset(session, dataset)
        query = records.search(store, caller, found.id, body)
        numbers, cursor = paging.rows(session, query, col(Record.number))
        if not numbers:
            return Page(items=[])
        schema = service.schema_of(session, found)
        items = list(records.read_records(store, session, found.id, schema, numbers))
        return Page(items=items, next_cursor=cursor)

    return store.read_blobs(read)
