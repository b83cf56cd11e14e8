from fastapi import APIRouter
from sqlmodel import col, select

from apple.api import events as api
from apple.api.base import Page
from apple_server.events.service import (
    add,
    describe_delivery,
    describe_webhook,
    find_webhook,
    remove,
)
from apple_server.events.tables import Delivery, Webhook
from apple_server.web.access import Admin
from apple_server.web.dependencies import StoreDep
from apple_server.web.paging import Paging

router = APIRouter(prefix="/webhooks", tags=["events"])


@router.post("", status_code=201)
def add_webhook(body: api.NewWebhook, store: StoreDep, caller: Admin) -> api.CreatedWebhook:
    with store.db.write() as session:
        return add(store, session, caller.name, body)


@router.get("")
def list_webhooks(store: StoreDep, paging: Paging, _: Admin) -> Page[api.Webhook]:
    with store.db.read() as session:
        return paging.page(session, select(Webhook), col(Webhook.id), describe_webhook)


@router.delete("/{name}")
def remove_webhook(name: str, store: StoreDep, caller: Admin) -> api.Webhook:
    with store.db.write() as session:
        return remove(session, caller.name, name)


@router.get("/{name}/deliveries")
def list_deliveries(name: str, store: StoreDep, paging: Paging, _: Admin) -> Page[api.Delivery]:
    with store.db.read() as session:
        own = select(Delivery).where(Delivery.webhook_id == find_webhook(session, name).id)
        return paging.page(session, own, col(Delivery.entry), describe_delivery, newest_first=True)
