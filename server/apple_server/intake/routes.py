from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from apple.api import datasets as api
from apple.api.base import Name
from apple_server.erasures.tombstones import last_erasure
from apple_server.intake.service import add
from apple_server.web.access import Trainer
from apple_server.web.dependencies import CrewDep, StoreDep
from apple_server.web.uploads import receive_upload, upload_body
from apple_server.web.waiting import look

router = APIRouter(prefix="/datasets", tags=["datasets"])


@router.post(
    "/{dataset}/sources", dependencies=[Trainer], openapi_extra=upload_body(api.AddOptions)
)
async def add_records(dataset: Name, request: Request, store: StoreDep, crew: CrewDep) -> api.Added:
    """Adds the records of some files. The first upload creates the dataset and its schema."""
    since = await look(store, last_erasure)
    async with receive_upload(request, store, api.AddOptions) as (files, options):
        return await run_in_threadpool(add, store, crew, dataset, files, options, since)
