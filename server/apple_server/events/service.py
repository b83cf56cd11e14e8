"""Adding, describing and removing webhooks."""

import secrets
from urllib.parse import urlsplit

from sqlmodel import Session, col, delete, func, select

from apple.api import events as api
from apple_server.audit.log import record
from apple_server.errors import ConflictError, NotFoundError
from apple_server.events.messages import owed
from apple_server.events.signing import Secrets
from apple_server.events.tables import Delivery, Webhook
from apple_server.storage.store import Store


def add(store: Store, session: Session, actor: str, new: api.NewWebhook) -> api.CreatedWebhook:
    """It is sent what happens from now on."""
    if session.exec(select(Webhook).where(Webhook.name == new.name)).first():
        raise ConflictError(
            f'Webhook "{new.name}" exists already. Remove it, or take another name.'
        )
    # Some addresses have a secret in their path, and the log is for ever.
    host = urlsplit(new.url).netloc
    entry = record(session, actor, "webhook.added", webhook=new.name, host=host, format=new.format)
    own = Secrets(store.pseudonyms, secrets.token_bytes(16))
    webhook = Webhook(
        **new.model_dump(include={"name", "url", "format", "namespace"}),
        events=list(dict.fromkeys(new.events)),
        salt=own.salt,
        bearer=own.seal(new.bearer) if new.bearer else None,
        cursor=entry.number,
    )
    session.add(webhook)
    session.flush()
    return api.CreatedWebhook(**dict(describe_webhook(session, webhook)), secret=own.shown)


def remove(session: Session, actor: str, name: str) -> api.Webhook:
    webhook = find_webhook(session, name)
    described = describe_webhook(session, webhook)
    session.exec(delete(Delivery).where(col(Delivery.webhook_id) == webhook.id))
    session.delete(webhook)
    record(session, actor, "webhook.removed", webhook=name)
    return described


def find_webhook(session: Session, name: str) -> Webhook:
    if webhook := session.exec(select(Webhook).where(Webhook.name == name)).first():
        return webhook
    raise NotFoundError(f'There is no webhook "{name}". `apple webhook list` lists them.')


def describe_webhook(session: Session, webhook: Webhook) -> api.Webhook:
    waiting = session.exec(select(func.count()).select_from(owed(webhook).subquery())).one()
    unsettled = Delivery.webhook_id == webhook.id, Delivery.entry > webhook.cursor
    delivery = session.exec(select(Delivery).where(*unsettled)).first()
    return api.Webhook(
        **webhook.model_dump(include=set(api.Webhook.model_fields)),
        waiting=waiting,
        error=describe_delivery(session, delivery).error if delivery else None,
        next_attempt_at=webhook.due_at if delivery else None,
    )


def describe_delivery(_: Session, delivery: Delivery) -> api.Delivery:
    described = api.Delivery(**delivery.model_dump(exclude={"webhook_id"}))
    if not (delivery.delivered or delivery.error):  # under way, or its process ended first
        described.error = "No answer has come yet."
    return described
