from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from sqlmodel import col

from apple.api import datasets
from apple.api import erasures as api
from apple.api.base import Page
from apple_server.caller import Caller
from apple_server.datasets.service import describe_source, find_dataset, find_source
from apple_server.erasures import service
from apple_server.erasures.reports import describe_erasure, find_erasure, listing
from apple_server.erasures.sources import change_source
from apple_server.storage.store import Store
from apple_server.storage.tables import Erasure
from apple_server.web.access import Admin, Anyone, Eraser
from apple_server.web.dependencies import CrewDep, Serial, StoreDep
from apple_server.web.paging import Paging
from apple_server.web.waiting import Wait, until
from apple_server.workers.crew import Crew

router = APIRouter(tags=["erasures"])
DRY_RUN: dict[int | str, dict[str, Any]] = {200: {"model": api.Erasure, "description": "A dry run"}}


@router.post("/forget", status_code=202, responses=DRY_RUN)
def forget(
    body: api.Selection, store: StoreDep, crew: CrewDep, caller: Eraser, response: Response
) -> api.Erasure:
    """Takes data out of the dataset and of every model, and keeps it out."""
    return _request(store, crew, caller, "forget", body, response)


@router.post("/retire", status_code=202, responses=DRY_RUN)
def retire(
    body: api.Selection, store: StoreDep, crew: CrewDep, caller: Eraser, response: Response
) -> api.Erasure:
    """Takes out data that is merely old or wrong. It leaves no tombstone."""
    return _request(store, crew, caller, "retire", body, response)


@router.post("/forget/list", status_code=202)
def forget_list(body: api.RequestList, store: StoreDep, caller: Eraser) -> Page[api.Erasure]:
    """Many requests, each with a receipt of its own, served by one retraining."""
    return Page(items=service.request(store, caller, "forget", body, body.requests))


@router.get("/forget")
def list_erasures(
    store: StoreDep, paging: Paging, caller: Anyone, search: Annotated[api.ErasureSearch, Query()]
) -> Page[api.Erasure]:
    with store.db.read() as session:
        found = listing(session, caller, search)
        return paging.page(session, found, col(Erasure.id), describe_erasure, newest_first=True)


@router.get("/forget/{erasure_id}")
async def get_erasure(
    erasure_id: Serial, store: StoreDep, caller: Anyone, wait: Wait = 0
) -> api.Erasure:
    return await until(
        store,
        lambda session: describe_erasure(session, find_erasure(session, caller, erasure_id)),
        lambda erasure: erasure.status != "running" or bool(erasure.waiting_for),
        wait,
    )


@router.post("/tombstones/lift")
def lift_tombstones(body: api.Lift, store: StoreDep, caller: Admin) -> api.Lifted:
    """Lets forgotten data be added again, as when a person consents anew."""
    return service.lift_everywhere(store, caller, body)


@router.patch("/datasets/{dataset}/sources", tags=["datasets"])
def update_source(
    dataset: str, body: datasets.SourceChange, store: StoreDep, caller: Eraser
) -> datasets.ChangedSource:
    """Sets a source's label or its expiry. Its name is in the body, since it may be a person's."""
    with store.db.write() as session:
        caller.require_whole(found := find_dataset(session, dataset))
        source = find_source(session, found, body.source)
        caller.require(body.label or source.label)
        erasure = change_source(session, store.pseudonyms, caller.name, source, body)
        return datasets.ChangedSource(
            **dict(describe_source(session, source)),
            erasure=describe_erasure(session, erasure) if erasure else None,
        )


def _request(
    store: Store,
    crew: Crew,
    caller: Caller,
    reason: api.Reason,
    selection: api.Selection,
    response: Response,
) -> api.Erasure:
    if selection.dry_run:
        response.status_code = 200
        return service.plan(store, crew, caller, reason, selection)
    return service.request(store, caller, reason, selection, [selection])[0]
