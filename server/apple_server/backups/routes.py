from collections.abc import Generator
from contextlib import suppress

from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from sqlmodel import col, select
from starlette.types import Receive, Scope, Send

from apple.api import backups as api
from apple.api.base import Page
from apple_server.backups.inventory import describe_backup, mark_destroyed
from apple_server.backups.making import make_backup
from apple_server.backups.tables import Backup
from apple_server.web.access import Admin
from apple_server.web.dependencies import Serial, SettingsDep, StoreDep
from apple_server.web.paging import Paging

router = APIRouter(prefix="/backups", tags=["backups"])


class BackupFile(StreamingResponse):
    """Closes its stream when the client leaves, so that no spool waits for the collector."""

    media_type = "application/octet-stream"

    def __init__(self, content: Generator[bytes], status_code: int = 200) -> None:
        super().__init__(content, status_code, {"Cache-Control": "no-store"})
        self._content = content

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            with suppress(ValueError):  # the server is stopping, and a thread is still in it
                self._content.close()


@router.post("", response_class=BackupFile)
def create_backup(
    body: api.NewBackup, store: StoreDep, settings: SettingsDep, caller: Admin
) -> BackupFile:
    return BackupFile(make_backup(store, settings.journal, caller.name, body))


@router.get("")
def list_backups(store: StoreDep, paging: Paging, _: Admin) -> Page[api.Backup]:
    with store.db.read() as session:
        return paging.page(session, select(Backup), col(Backup.id), describe_backup, True)


@router.delete("/{backup_id}")
def mark_backup_destroyed(backup_id: Serial, store: StoreDep, caller: Admin) -> api.Backup:
    """Records that no copy of it is left, so that later receipts do not name it."""
    with store.db.write() as session:
        return mark_destroyed(session, caller.name, backup_id)
