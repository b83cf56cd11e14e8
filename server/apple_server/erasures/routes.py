from fastapi import APIRouter, Response
from sqlmodel import col, select

from apple.api import erasures as api
from apple.api.base import Page
from apple_server.erasures.acceptance import accept
from apple_server.erasures.reports import describe_erasure, dry_run, find_erasure
from apple_server.erasures.selection import resolve
from apple_server.storage.store import Store
from apple_server.storage.tables import Erasure
from apple_server.web.access import Eraser
from apple_server.web.dependencies import Serial, StoreDep
from apple_server.web.paging import Paging
from apple_server.web.waiting import Wait, until

router = APIRouter(tags=["erasures"])
DRY_RUN = {"model": api.Erasure, "description": "A dry run"}


@router.post("/forget", status_code=202, responses={200: DRY_RUN}, dependencies=[Eraser])
def forget(body: api.Selection, store: StoreDep, response: Response) -> api.Erasure:
    """Takes data out of the dataset and of every model, at someone's request."""
    return _request(store, body, "forget", response)


@router.post("/retire", status_code=202, responses={200: DRY_RUN}, dependencies=[Eraser])
def retire(body: api.Selection, store: StoreDep, response: Response) -> api.Erasure:
    """Takes out data that is merely old or wrong. It leaves no tombstone."""
    return _request(store, body, "retire", response)


@router.get("/forget")
def list_erasures(store: StoreDep, paging: Paging) -> Page[api.Erasure]:
    with store.db.read() as session:
        requests = select(Erasure)
        return paging.page(session, requests, col(Erasure.id), describe_erasure, newest_first=True)


@router.get("/forget/{erasure_id}")
async def get_erasure(erasure_id: Serial, store: StoreDep, wait: Wait = 0) -> api.Erasure:
    return await until(
        store,
        lambda session: describe_erasure(session, find_erasure(session, erasure_id)),
        lambda erasure: erasure.status != "running",
        wait,
    )


def _request(
    store: Store, selection: api.Selection, reason: api.Reason, response: Response
) -> api.Erasure:
    if selection.dry_run:
        response.status_code = 200
        with store.db.read() as session:
            matches = resolve(session, store.pseudonyms, selection)
            return dry_run(session, matches, reason).with_ids(selection)
    with store.db.write() as session:
        erasure = accept(session, store.pseudonyms, selection, reason)
        return describe_erasure(session, erasure).with_ids(selection)
