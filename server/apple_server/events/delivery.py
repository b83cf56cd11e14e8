"""The chore that delivers events: in order, and at least once.

An attempt is written down before it is made, and bars others for a while, in every process. If its
process ends before the answer comes, the bar runs out and the event is sent again.
"""

import logging
import threading
import time
from dataclasses import dataclass
from datetime import timedelta

from sqlmodel import Session, col, select, update

from apple_server.audit.log import head
from apple_server.events.messages import Message, event_of, messages_for, owed
from apple_server.events.posting import post
from apple_server.events.signing import Secrets
from apple_server.events.tables import Delivery, Webhook
from apple_server.storage.store import Store
from apple_server.storage.tables import now

TURN_SECONDS = 1.0
"""How long a turn waits. It is what a silent address costs the others, or a command at its exit."""
BARRED = timedelta(seconds=40)
"""Longer than an attempt takes."""
LONGEST_PAUSE_SECONDS = 600
SKIP_AFTER = 1000
"""The cursor passes this many entries of other kinds in one write, not to read them every turn."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Attempt:
    webhook: Webhook
    delivery: Delivery
    messages: list[Message]


def deliver_events(store: Store) -> None:
    """Each address has a thread, which may outlast the turn but not the process."""
    deadline = time.monotonic() + TURN_SECONDS
    couriers = [
        threading.Thread(target=_work_off, args=(store, webhook_id, deadline), daemon=True)
        for webhook_id in _due(store)
    ]
    for courier in couriers:
        courier.start()
    for courier in couriers:
        courier.join(max(0, deadline - time.monotonic()))


def pause_after(attempts: int) -> timedelta:
    return timedelta(seconds=min(2 ** (attempts - 1), LONGEST_PAUSE_SECONDS))


def _due(store: Store) -> list[int]:
    with store.db.read() as session:
        webhooks = session.exec(select(Webhook).where(Webhook.due_at <= now())).all()
        if not webhooks or not (last := head(session)):
            return []
        due = [one.id for one in webhooks if session.exec(owed(one).limit(1)).first()]
    far = last.number - SKIP_AFTER
    if idle := [one.id for one in webhooks if one.id not in due and one.cursor <= far]:
        with store.db.write() as session:
            behind = col(Webhook.id).in_(idle), col(Webhook.cursor) < last.number
            session.exec(update(Webhook).where(*behind).values(cursor=last.number))
    return due


def _work_off(store: Store, webhook_id: int, deadline: float) -> None:
    try:
        while attempt := _begin(store, webhook_id):
            webhook = attempt.webhook
            error = post(webhook, Secrets(store.pseudonyms, webhook.salt), attempt.messages)
            with store.db.write() as session:
                _end(session, attempt, error)
            # An attempt that began late in a command's last turn would be cut off.
            if error or time.monotonic() > deadline - TURN_SECONDS / 4:
                return
    except Exception:
        log.exception("A delivery failed, and will be tried again.")


def _begin(store: Store, webhook_id: int) -> Attempt | None:
    with store.db.write() as session:
        webhook = session.get(Webhook, webhook_id)
        if not webhook or webhook.due_at > now():
            return None
        if not (entry := session.exec(owed(webhook).limit(1)).first()):
            return None
        event = event_of(entry)
        first = Delivery(webhook_id=webhook.id, entry=entry.number, type=event.type)
        delivery = session.get(Delivery, (webhook.id, entry.number)) or first
        delivery.attempts, delivery.attempted_at = delivery.attempts + 1, now()
        session.add(delivery)
        webhook.due_at = now() + max(BARRED, pause_after(delivery.attempts))
        return Attempt(webhook, delivery, messages_for(session, webhook, entry, event))


def _end(session: Session, attempt: Attempt, error: str | None) -> None:
    begun = attempt.delivery
    delivery = session.get(Delivery, (begun.webhook_id, begun.entry))
    if not delivery or delivery.attempts != begun.attempts:
        return  # the webhook was removed, or this took so long that another attempt has begun
    webhook = session.get_one(Webhook, begun.webhook_id)
    if error:
        delivery.error, webhook.due_at = error, now() + pause_after(delivery.attempts)
    else:
        delivery.delivered, webhook.cursor, webhook.due_at = True, delivery.entry, now()
