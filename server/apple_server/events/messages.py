"""Which entries of the audit log a webhook is owed, and what it is sent for each."""

import json
from dataclasses import dataclass
from uuid import UUID

from sqlmodel import Session, col, func, select
from sqlmodel.sql.expression import SelectOfScalar

from apple.api.events import Event, EventData
from apple_server.events.openlineage import lineage_events
from apple_server.events.tables import Webhook
from apple_server.storage.tables import Entry, Job


@dataclass(frozen=True)
class Message:
    id: str
    """The same at each attempt."""
    body: bytes


def owed(webhook: Webhook) -> SelectOfScalar[Entry]:
    wanted = func.json_extract(Entry.body, "$.action").in_(webhook.events)
    return select(Entry).where(Entry.number > webhook.cursor, wanted).order_by(col(Entry.number))


def event_of(entry: Entry) -> Event:
    """Only the fields of `EventData` leave the registry, whatever else the log may come to hold."""
    logged = json.loads(entry.body)
    details = logged["details"]
    data = EventData(**{name: details[name] for name in EventData.model_fields if name in details})
    return Event(type=logged["action"], timestamp=logged["at"], entry=entry.number, data=data)


def messages_for(session: Session, webhook: Webhook, entry: Entry, event: Event) -> list[Message]:
    # Not the entry's number, which a registry that was restored from a backup gives out again.
    unique = UUID(bytes=entry.hash[:16], version=4)
    if webhook.format == "apple":
        bodies = [event.model_dump_json(exclude_none=True)]
    else:
        job = session.get(Job, event.data.job) if event.data.job else None
        started = job.created_at if job else event.timestamp
        bodies = list(map(json.dumps, lineage_events(event, webhook.namespace, unique, started)))
    return [Message(f"msg_{unique.hex}_{part}", body.encode()) for part, body in enumerate(bodies)]
