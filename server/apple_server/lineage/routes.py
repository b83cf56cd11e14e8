from fastapi import APIRouter
from sqlmodel import select

from apple.api.lineage import Lineage
from apple_server.datasets.service import find_dataset
from apple_server.lineage.service import lineage
from apple_server.storage.tables import Dataset
from apple_server.web.access import Anyone
from apple_server.web.dependencies import StoreDep

router = APIRouter(tags=["lineage"])


@router.get("/lineage")
def get_lineage(store: StoreDep, caller: Anyone, dataset: str | None = None) -> Lineage:
    with store.db.read() as session:
        named = [find_dataset(session, dataset)] if dataset else session.exec(select(Dataset)).all()
        return lineage(session, caller, named)
