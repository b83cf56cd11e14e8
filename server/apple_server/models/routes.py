from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from sqlmodel import col, select

from apple.api import models as api
from apple.api.base import Name, Page
from apple.api.jobs import Job
from apple_server.graph.placing import without_names
from apple_server.jobs.service import submit
from apple_server.models import aliases, service
from apple_server.models.service import describe_model, find_model
from apple_server.models.succession import succession_job
from apple_server.models.training import training_job
from apple_server.models.verification import verification_job
from apple_server.models.versions import find_version, require_ready
from apple_server.models.views import TooLargeError, describe_versions, detail_version
from apple_server.storage.tables import Model, Version
from apple_server.web.access import Anyone, Trainer, TrainerOrEraser
from apple_server.web.dependencies import ContextDep, StoreDep
from apple_server.web.paging import Paging

router = APIRouter(prefix="/models", tags=["models"])

STAGES_WITHOUT_A_THREAD = 100
"""So few are read in about the time of the hop, and keep no other request waiting long."""


@router.post("", status_code=201)
def create_model(body: api.NewModel, store: StoreDep, caller: Trainer) -> api.Model:
    body = body.model_copy(update={"recipe": without_names(store.pseudonyms, body.recipe)})
    with store.db.write() as session:
        return describe_model(session, service.create_model(session, caller, body))


@router.get("")
def list_models(store: StoreDep, paging: Paging) -> Page[api.Model]:
    with store.db.read() as session:
        return paging.page(session, select(Model), col(Model.id), describe_model)


@router.get("/{model}")
def get_model(model: str, store: StoreDep) -> api.Model:
    with store.db.read() as session:
        return describe_model(session, find_model(session, model))


@router.post("/{model}/train", status_code=202)
def train(
    model: Name,
    store: StoreDep,
    context: ContextDep,
    caller: Trainer,
    body: api.Training | None = None,
) -> Job:
    request = body or api.Training()
    request = request.model_copy(update={"recipe": without_names(store.pseudonyms, request.recipe)})
    device = context.device(request.device)
    with store.db.write() as session:
        return submit(session, caller, training_job(session, caller, model, request, device))


@router.get("/{model}/aliases/{alias}")
async def resolve_alias(model: str, alias: str, store: StoreDep) -> api.Alias:
    """The number that an alias stands for, and no more: cheap enough to poll."""
    # One row by its keys takes less time than the hop to a thread.
    with store.db.read() as session:
        return aliases.resolve(session, model, alias)


@router.put("/{model}/aliases/{alias}")
def set_alias(
    model: str, alias: Name, body: api.AliasTarget, store: StoreDep, caller: Trainer
) -> api.Alias:
    with store.db.write() as session:
        return aliases.set_alias(session, caller, find_model(session, model), alias, body)


@router.delete("/{model}/aliases/{alias}")
def remove_alias(
    model: str, alias: str, store: StoreDep, caller: Trainer, reason: api.Reason | None = None
) -> api.Alias:
    with store.db.write() as session:
        return aliases.remove_alias(session, caller, find_model(session, model), alias, reason)


# This makes its own hop to a thread. FastAPI would make a second, to check the answer.
@router.get("/{model}/versions")
async def list_versions(
    model: str, store: StoreDep, paging: Paging, caller: Anyone
) -> Page[api.Version]:
    def read() -> Page[api.Version]:
        with store.db.read() as session:
            own = select(Version.id).where(Version.model_id == find_model(session, model).id)
            ids, cursor = paging.rows(session, own, col(Version.number), newest_first=True)
            items = describe_versions(caller, session, ids)
            return Page[api.Version](items=items, next_cursor=cursor)

    return await run_in_threadpool(read)


@router.get("/{model}/versions/{version}")
async def get_version(
    model: str, version: str, store: StoreDep, caller: Anyone
) -> api.VersionDetail:
    def read(most_stages: int | None = None) -> api.VersionDetail:
        with store.db.read() as session:
            return detail_version(caller, session, model, version, most_stages)

    try:
        return read(STAGES_WITHOUT_A_THREAD)
    except TooLargeError:
        return await run_in_threadpool(read)


@router.post("/{model}/versions/{version}/verify", status_code=202)
def verify(model: str, version: str, store: StoreDep, caller: TrainerOrEraser) -> Job:
    with store.db.write() as session:
        owner = find_model(session, model)
        found = find_version(session, owner, version)
        require_ready(session, owner, found)
        return submit(session, caller, verification_job(owner, found))


@router.post("/{model}/versions/{version}/successor", status_code=202)
def build_successor(model: str, version: str, store: StoreDep, caller: TrainerOrEraser) -> Job:
    with store.db.write() as session:
        owner = find_model(session, model)
        job = succession_job(owner, find_version(session, owner, version))
        return submit(session, caller, job)
