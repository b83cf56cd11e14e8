"""Backups."""

import os
from collections.abc import Iterator
from pathlib import Path

from apple.api.backups import Backup, NewBackup, Restored
from apple.api.base import Page
from apple_clients import launcher
from apple_clients.calls.base import Calls
from apple_clients.errors import checked
from apple_clients.files import StrPath, written_whole
from apple_clients.routes import route


class BackupCalls(Calls):
    def backup(self, path: StrPath, passphrase: str, name: str | None = None) -> Backup:
        """Writes an encrypted copy of the registry. Receipts call it `name`, or by its file."""
        target = Path(path).expanduser()
        body = checked(NewBackup, name=name or target.name, passphrase=passphrase)
        with written_whole(target) as file:
            file.writelines(self._api.chunks(route("backups"), body))
            file.flush()
            os.fsync(file.fileno())
        return next(backup for backup in self.backups() if backup.name == body.name)

    def backups(self) -> Iterator[Backup]:
        """Newest first."""
        return self._api.items("GET", route("backups"), Page[Backup])

    def mark_backup_destroyed(self, backup_id: int) -> Backup:
        """Records that no copy of it is left, so that later receipts do not name it."""
        return self._api.call("DELETE", route("backups", backup_id), Backup)

    @staticmethod
    def restore(
        path: StrPath,
        passphrase: str,
        *,
        home: StrPath | None = None,
        journal: StrPath | None = None,
        without_journal: bool = False,
    ) -> Restored:
        """Into an empty folder of this machine, by default APPLE_HOME. It needs no client."""
        folder, kept = (None if one is None else Path(one) for one in (home, journal))
        return launcher.restore(Path(path), passphrase, folder, kept, without_journal)
