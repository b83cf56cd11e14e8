from typing import Literal

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse
from sqlmodel import Session, col, select

from apple.api import receipts as api
from apple.api.base import Page
from apple_server.audit.reading import read_entries
from apple_server.erasures.reports import find_erasure
from apple_server.receipts.access import require_auditor
from apple_server.receipts.copies import copies_of
from apple_server.receipts.issuing import receipt_for, signing_key
from apple_server.receipts.page import page_of
from apple_server.receipts.tables import Receipt
from apple_server.storage.tables import Entry
from apple_server.web.access import Eraser
from apple_server.web.dependencies import Serial, StoreDep
from apple_server.web.paging import Paging
from apple_server.web.uploads import DESCRIBED

router = APIRouter(tags=["receipts"])
DESCRIBED.add(api.Statement)  # no body is one, but every envelope holds one


@router.get("/forget/{erasure_id}/copies")
def get_copies(erasure_id: Serial, store: StoreDep, caller: Eraser) -> api.Copies:
    """The outcome for each copy of the data, as it stands now."""
    with store.db.read() as session:
        return copies_of(session, find_erasure(session, caller, erasure_id))


@router.get(
    "/forget/{erasure_id}/receipt",
    response_model=api.Envelope,
    responses={200: {"content": {"text/html": {}}}},
)
def get_receipt(
    erasure_id: Serial, store: StoreDep, caller: Eraser, format: Literal["json", "html"] = "json"
) -> Response:
    """Signed when the erasure ends, and the same ever after. 409 until then."""
    envelope = receipt_for(store, caller, erasure_id)
    if format == "html":
        return HTMLResponse(page_of(envelope, signing_key(store).public()))
    return Response(envelope, media_type="application/json")


@router.get("/receipts")
def list_receipts(store: StoreDep, paging: Paging, caller: Eraser) -> Page[api.IssuedReceipt]:
    """All that have been issued. They are the log's anchors."""
    require_auditor(caller)
    with store.db.read() as session:
        return paging.page(session, select(Receipt), col(Receipt.erasure_id), _issued)


@router.get("/receipts/key")
def get_receipt_key(store: StoreDep) -> api.PublicKey:
    """The key that verifies this registry's receipts."""
    return signing_key(store).public()


@router.get("/log")
def list_entries(
    store: StoreDep, paging: Paging, caller: Eraser, newest_first: bool = False
) -> Page[api.Entry]:
    """The audit log: every write and download."""
    require_auditor(caller)
    with store.db.read() as session:
        numbers, cursor = paging.rows(
            session, select(Entry.number), col(Entry.number), newest_first
        )
        return Page(items=read_entries(session, numbers), next_cursor=cursor)


def _issued(_: Session, receipt: Receipt) -> api.IssuedReceipt:
    return api.IssuedReceipt(erasure=receipt.erasure_id, envelope=receipt.envelope)
