"""The SDK: one method for each thing that the registry does."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from apple.errors import AppleError
from apple_clients import launcher
from apple_clients.calls.audits import AuditCalls
from apple_clients.calls.backups import BackupCalls
from apple_clients.calls.catalog import CatalogCalls
from apple_clients.calls.datasets import DatasetCalls
from apple_clients.calls.events import EventCalls
from apple_clients.calls.exports import ExportCalls
from apple_clients.calls.privacy import PrivacyCalls
from apple_clients.calls.receipts import ReceiptCalls
from apple_clients.calls.segments import SegmentCalls
from apple_clients.calls.sites import SiteCalls
from apple_clients.calls.students import StudentCalls
from apple_clients.calls.tokens import TokenCalls
from apple_clients.calls.tuning import TuningCalls
from apple_clients.connection import Connection
from apple_clients.files import StrPath


class Client(
    DatasetCalls,
    AuditCalls,
    SegmentCalls,
    SiteCalls,
    StudentCalls,
    TokenCalls,
    ReceiptCalls,
    PrivacyCalls,
    BackupCalls,
    CatalogCalls,
    ExportCalls,
    EventCalls,
    TuningCalls,
):
    """Talks to the server at `url`, or works on the folder `home` with no server.

    With neither, it uses APPLE_URL and APPLE_TOKEN, else the folder APPLE_HOME, else ~/.apple.
    A `ref` is `MODEL` (the latest version), `MODEL:3` or `MODEL@alias`.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, home: StrPath | None = None
    ) -> None:
        if url and home is not None:
            raise AppleError("Give a server's URL or a folder, not both.")
        if home is None:
            url = url or os.environ.get("APPLE_URL")
        self.embedded = not url
        """The registry runs inside this process, and stops when the client is closed."""
        with ExitStack() as stack:
            if url:
                token = token or os.environ.get("APPLE_TOKEN")
            else:
                folder = None if home is None else Path(home).expanduser()
                registry = stack.enter_context(launcher.embedded(folder))
                url, token = registry.url, token or registry.token
            self._api = Connection(url, token)
            stack.callback(self._api.close)
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        # A folder's registry ends its erasures before it stops, unless it hears of a Ctrl-C.
        self._resources.__exit__(*exception)
