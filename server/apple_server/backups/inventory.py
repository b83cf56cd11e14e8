"""Which backups exist, and whose data they hold."""

from sqlmodel import Session, col, select

from apple.api import backups as api
from apple_server.backups.tables import Backup
from apple_server.storage.members import unpack
from apple_server.storage.tables import Dataset, Erasure, ErasureJob, Job


def backups_holding(session: Session, erasure: Erasure) -> list[api.Backup]:
    """Those that may hold any of its data, and that nobody has recorded as destroyed."""
    standing = select(Backup).where(col(Backup.destroyed_at).is_(None)).order_by(col(Backup.id))
    earlier = [
        backup
        for backup in session.exec(standing)
        if erasure.id > backup.last_erasure or erasure.id in backup.open_erasures
    ]
    oldest = _oldest_records(session, erasure) if earlier else {}
    return [
        describe_backup(session, backup)
        for backup in earlier
        if backup.ahead or any(at < backup.records.get(name, 0) for name, at in oldest.items())
    ]


def describe_backup(_: Session, backup: Backup) -> api.Backup:
    return api.Backup.model_validate(backup.model_dump(include=set(api.Backup.model_fields)))


def _oldest_records(session: Session, erasure: Erasure) -> dict[str, int]:
    """By dataset. Numbers only grow, so the lowest tells whether any is older than a backup."""
    shares = (
        select(Dataset.name, ErasureJob.members)
        .select_from(ErasureJob)
        .join(Job)
        .join(Dataset)
        .where(ErasureJob.erasure_id == erasure.id)
    )
    return {name: int(unpack(members)[0]) for name, members in session.exec(shares) if members}
