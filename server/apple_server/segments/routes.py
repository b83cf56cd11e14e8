from fastapi import APIRouter
from sqlmodel import Session

from apple.api import segments as api
from apple.api.jobs import Job
from apple_server.caller import Caller
from apple_server.errors import ConflictError
from apple_server.jobs.service import submit
from apple_server.models.service import find_model
from apple_server.models.versions import find_version, require_ready
from apple_server.segments import impact, plans
from apple_server.segments.reshaping import propose
from apple_server.segments.studies import reported, studies_of, study_job
from apple_server.storage.tables import Dataset, Model, Version
from apple_server.students.closing import require_open
from apple_server.students.tables import is_student
from apple_server.web.access import Trainer, TrainerOrEraser
from apple_server.web.dependencies import Serial, StoreDep

router = APIRouter(prefix="/models/{model}/versions/{version}", tags=["segments"])


def whole_version(session: Session, caller: Caller, name: str, ref: str) -> tuple[Model, Version]:
    """All of these speak of every shard, every source and the whole evaluation set."""
    model = find_model(session, name)
    caller.require_whole(session.get_one(Dataset, model.dataset_id))
    version = find_version(session, model, ref)
    require_ready(session, model, version)
    require_open(session, model, version)
    if is_student(version):
        raise ConflictError(f'"{name}" is a student, with no records of its own. Ask its teachers.')
    return model, version


@router.get("/studies")
def get_studies(model: str, version: str, store: StoreDep, caller: TrainerOrEraser) -> api.Studies:
    """Which findings there are to fetch."""
    with store.db.read() as session:
        found = find_model(session, model)
        caller.require_whole(session.get_one(Dataset, found.dataset_id))
        return studies_of(session, find_version(session, found, version))


@router.post("/impact", status_code=202)
def measure_impact(
    model: str,
    version: str,
    store: StoreDep,
    caller: TrainerOrEraser,
    body: api.ImpactOrder | None = None,
) -> Job:
    with store.db.write() as session:
        found = whole_version(session, caller, model, version)
        job = study_job(session, impact.KIND, *found, body or api.ImpactOrder())
        return submit(session, caller, job)


@router.get("/impact")
def get_impact(
    model: str, version: str, store: StoreDep, caller: TrainerOrEraser, job: Serial | None = None
) -> api.Impact:
    """What that job found, or else the newest."""
    with store.db.read() as session:
        return impact.describe_impact(session, *whole_version(session, caller, model, version), job)


@router.post("/plan", status_code=202)
def try_counts(
    model: str, version: str, store: StoreDep, caller: Trainer, body: api.PlanOrder | None = None
) -> Job:
    with store.db.write() as session:
        found = whole_version(session, caller, model, version)
        return submit(session, caller, plans.plan_job(session, *found, body or api.PlanOrder()))


@router.get("/plan")
def get_plan(
    model: str, version: str, store: StoreDep, caller: Trainer, job: Serial | None = None
) -> api.Plan:
    """What that job found, or else the newest."""
    with store.db.read() as session:
        found = whole_version(session, caller, model, version)
        return api.Plan.model_validate(reported(session, plans.KIND, *found, job))


@router.post("/reshape", response_model_exclude_none=True)
def reshape(
    model: str, version: str, store: StoreDep, caller: Trainer, body: api.Reshaping | None = None
) -> api.Proposal:
    """Changes nothing. Training with the proposal's recipe applies it."""
    with store.db.read() as session:
        found = whole_version(session, caller, model, version)
        return propose(session, store.pseudonyms, *found, body or api.Reshaping())
