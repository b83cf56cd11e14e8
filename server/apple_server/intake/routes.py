from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from apple.api import datasets as api
from apple.api.base import Name
from apple_server.intake.service import Addition
from apple_server.web.access import Trainer
from apple_server.web.dependencies import CrewDep, StoreDep
from apple_server.web.uploads import receive_upload, upload_body

router = APIRouter(prefix="/datasets", tags=["datasets"])


@router.post("/{dataset}/sources", openapi_extra=upload_body(api.AddOptions))
async def add_records(
    dataset: Name, request: Request, store: StoreDep, crew: CrewDep, caller: Trainer
) -> api.Added:
    """Adds the records of some files. The first upload creates the dataset and its schema."""
    async with receive_upload(request, store, api.AddOptions) as (files, options):
        return await run_in_threadpool(Addition(store, caller, dataset, options).run, crew, files)
