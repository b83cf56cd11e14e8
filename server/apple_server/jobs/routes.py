from fastapi import APIRouter
from sqlmodel import col, select

from apple.api import jobs as api
from apple.api.base import Page
from apple_server.jobs.service import cancel, describe_job, find_job
from apple_server.storage.tables import Job
from apple_server.web.access import Trainer
from apple_server.web.dependencies import Serial, StoreDep
from apple_server.web.paging import Paging
from apple_server.web.waiting import Wait, until

router = APIRouter(prefix="/jobs", tags=["jobs"])


@router.get("")
def list_jobs(store: StoreDep, paging: Paging) -> Page[api.Job]:
    with store.db.read() as session:
        return paging.page(session, select(Job), col(Job.id), describe_job, newest_first=True)


@router.get("/{job_id}")
async def get_job(job_id: Serial, store: StoreDep, wait: Wait = 0) -> api.Job:
    return await until(
        store,
        lambda session: describe_job(session, find_job(session, job_id)),
        lambda job: job.finished,
        wait,
    )


@router.post("/{job_id}/cancel", dependencies=[Trainer])
def cancel_job(job_id: Serial, store: StoreDep) -> api.Job:
    with store.db.write() as session:
        job = find_job(session, job_id)
        cancel(job)
        return describe_job(session, job)
