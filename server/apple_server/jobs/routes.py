from fastapi import APIRouter
from sqlmodel import col, select

from apple.api import jobs as api
from apple.api import models
from apple.api.base import Page
from apple_server.jobs.service import cancel, describe_job, find_job
from apple_server.jobs.stages import built_by, describe_stage
from apple_server.storage.tables import Job, Stage
from apple_server.web.access import Anyone, Trainer
from apple_server.web.dependencies import Serial, StoreDep
from apple_server.web.paging import Paging
from apple_server.web.waiting import Wait, until

router = APIRouter(prefix="/jobs", tags=["jobs"])


@router.get("")
def list_jobs(store: StoreDep, paging: Paging, caller: Anyone) -> Page[api.Job]:
    with store.db.read() as session:
        jobs = select(Job).where(col(Job.dataset_id).not_in(caller.partly_hidden(session)))
        return paging.page(session, jobs, col(Job.id), describe_job, newest_first=True)


@router.get("/{job_id}")
async def get_job(job_id: Serial, store: StoreDep, caller: Anyone, wait: Wait = 0) -> api.Job:
    return await until(
        store,
        lambda session: describe_job(session, find_job(session, caller, job_id)),
        lambda job: job.finished,
        wait,
    )


@router.get("/{job_id}/stages")
def list_job_stages(
    job_id: Serial, store: StoreDep, paging: Paging, caller: Anyone
) -> Page[models.Stage]:
    """The checkpoints and rounds that it has built so far, in the order in which they landed."""
    with store.db.read() as session:
        built = built_by(find_job(session, caller, job_id))
        return paging.page(session, built, col(Stage.id), describe_stage)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: Serial, store: StoreDep, caller: Trainer) -> api.Job:
    with store.db.write() as session:
        job = find_job(session, caller, job_id)
        cancel(session, caller, job)
        return describe_job(session, job)
