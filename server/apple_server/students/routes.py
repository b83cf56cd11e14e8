from fastapi import APIRouter

from apple.api import students as api
from apple_server.models.service import find_model
from apple_server.models.versions import find_version
from apple_server.students.closing import change
from apple_server.students.service import describe_student, enrol
from apple_server.web.access import Admin, Anyone, Trainer
from apple_server.web.dependencies import ContextDep, StoreDep

router = APIRouter(prefix="/models/{model}", tags=["students"])


@router.post("/versions/{version}/distill", status_code=202)
def distill(
    model: str,
    version: str,
    body: api.Distilling,
    store: StoreDep,
    context: ContextDep,
    caller: Trainer,
) -> api.Enrolled:
    """Makes students of a version's shards. All are ordered, or none."""
    device = context.device(body.device)
    with store.db.write() as session:
        owner = find_model(session, model)
        teachers = find_version(session, owner, version)
        return api.Enrolled(jobs=list(enrol(session, caller, owner, teachers, body, device)))


@router.get("/versions/{version}/teaching")
def get_teaching(model: str, version: str, store: StoreDep, caller: Anyone) -> api.Student:
    with store.db.read() as session:
        owner = find_model(session, model)
        return describe_student(session, caller, owner, find_version(session, owner, version))


@router.post("/close")
def close_model(model: str, store: StoreDep, caller: Trainer) -> api.Closure:
    with store.db.write() as session:
        return change(session, caller, find_model(session, model), closed=True)


@router.post("/open")
def open_model(model: str, store: StoreDep, caller: Admin) -> api.Closure:
    with store.db.write() as session:
        return change(session, caller, find_model(session, model), closed=False)
