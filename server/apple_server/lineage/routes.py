from fastapi import APIRouter, Response
from sqlmodel import select

from apple.api.lineage import Lineage, Origins, Trace, TraceQuery
from apple_server.datasets.service import find_dataset
from apple_server.lineage.service import lineage
from apple_server.lineage.trace import origins, trace
from apple_server.models.service import find_model
from apple_server.models.versions import find_version
from apple_server.storage.tables import Dataset
from apple_server.web.access import Anyone, TrainerOrEraser
from apple_server.web.dependencies import StoreDep

router = APIRouter(tags=["lineage"])


@router.get("/lineage", response_model=Lineage)
def get_lineage(store: StoreDep, caller: Anyone, dataset: str | None = None) -> Response:
    with store.db.read() as session:
        named = [find_dataset(session, dataset)] if dataset else session.exec(select(Dataset)).all()
        return Response(lineage(session, caller, named), media_type="application/json")


@router.post("/trace")
def trace_ids(body: TraceQuery, store: StoreDep, caller: TrainerOrEraser) -> Trace:
    """Where some data is, and what depends on it. A POST, since an id must stay out of URLs."""
    with store.db.read() as session:
        return trace(session, store.pseudonyms, caller, body)


@router.get("/models/{model}/versions/{version}/trace")
def trace_version(model: str, version: str, store: StoreDep, caller: Anyone) -> Origins:
    """From a version back to its sources."""
    with store.db.read() as session:
        found = find_model(session, model)
        return origins(session, caller, found, find_version(session, found, version))
