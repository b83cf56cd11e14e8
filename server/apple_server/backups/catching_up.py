"""Bringing an older database up to its journal, in one transaction."""

import json
from collections.abc import Iterator

from sqlmodel import Session, col, insert, select, update

from apple_server.audit.log import record
from apple_server.backups.actions import ACTIONS, Deed, Replay
from apple_server.backups.journaling import is_logged, last_entry
from apple_server.errors import StoreError
from apple_server.storage.journal import Event, Journal
from apple_server.storage.tables import SYSTEM, Entry, Job, now


def catch_up(replay: Replay, journal: Journal | None, backup_id: int | None) -> None:
    """The log gets the journal's entries as they were, so that its chain is the one it was."""
    session, since = replay.session, last_entry(replay.session)
    last_job = None
    for event in _news(session, journal, since, backup_id) if journal else ():
        entry = {"number": event.number, "body": event.body, "hash": bytes.fromhex(event.hash)}
        session.connection().execute(insert(Entry), entry)
        last_job = event.facts.get("last_job", last_job)
    through = last_entry(session)
    details = {"backup": backup_id, "since": since, "journal": journal is not None}
    record(session, SYSTEM, "registry.restored", **details)

    # Whoever held them was at work on another database.
    running = update(Job).where(col(Job.status) == "running")
    session.exec(running.values(status="queued", holder=None, lease_until=None))
    if last_job:
        _reserve_job_numbers(replay, *last_job)
    for event in journal.events() if journal else ():
        if since < event.number <= through:
            deed = Deed(**json.loads(event.body), facts=event.facts)
            if action := ACTIONS.get(deed.action):
                action(replay, deed)
    replay.finish()


def _news(session: Session, journal: Journal, since: int, backup_id: int | None) -> Iterator[Event]:
    reached = 0
    for event in journal.events():
        reached = event.number
        if reached > since:
            yield event
        elif reached == since and not is_logged(session, event):
            raise StoreError(
                f"The journal {journal.path} tells another history than this copy of the registry: "
                "one of them went on from a restore that the other has not seen."
            )
    # The entry that follows a backup's last is the one that tells of the backup.
    if backup_id and reached <= since:
        raise StoreError(
            f"The journal {journal.path} ends before the backup was made, so it is an old copy or "
            "was cut short."
        )


def _reserve_job_numbers(replay: Replay, number: int, kind: str, dataset: str) -> None:
    """SQLite counts on from the highest row."""
    if not replay.session.exec(select(Job.id).where(Job.id >= number)).first():
        job = Job(id=number, kind=kind, dataset_id=replay.dataset(dataset).id, status="cancelled")
        job.finished_at, job.notes = now(), ["What this job did was lost in a restore."]
        replay.session.add(job)
        replay.session.flush()
