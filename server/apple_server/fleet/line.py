"""This process's line to the sites. One process of a registry holds it, and runs the SuperLink."""

import secrets
import threading
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from sqlmodel import Session, col, select

from apple_server.fleet.address import FOLDER
from apple_server.fleet.tables import Ask, Site
from apple_server.settings import Settings
from apple_server.storage.database import among
from apple_server.storage.tables import Dataset, Job, now

if TYPE_CHECKING:
    from apple_flower.link import Link

SILENCE_SECONDS = 4.0
"""A site that has not been heard for so long is offline."""


class Line:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.link: Link | None = None
        """None unless this process serves the sites."""
        self.opening = secrets.token_hex(8)
        self.with_mail: set[int | None] = set()
        """The sites that have something to be told."""
        self._heard: dict[int, float] = {}
        self._carried: set[int] = set()
        """The datasets whose weights the SuperLink has seen since it started."""
        self._lock = threading.Lock()

    def hold(self) -> FileLock | None:
        """Whoever has this lock serves the sites."""
        folder = self.settings.shared / FOLDER
        folder.mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(folder / "line.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        return lock

    def is_held(self) -> bool:
        """By this process or by another."""
        if self.link or not (lock := self.hold()):
            return True
        lock.release()
        return False

    def hear(self, site_id: int) -> None:
        self._heard[site_id] = time.monotonic()

    def present(self) -> set[int]:
        lately = time.monotonic() - SILENCE_SECONDS
        return {site for site, heard in list(self._heard.items()) if heard > lately}

    def lagging(self, session: Session, site_ids: Collection[int]) -> set[int]:
        """Those that cannot take a turn now: they are offline, or owe an answer."""
        known = set(session.exec(select(Site.id).where(among(col(Site.id), site_ids))))
        return known - (self.present() - owing(session))

    def answering(self, session: Session, dataset_id: int) -> bool:
        """Whether a site of the dataset is online, and has ids before it."""
        sent = select(Ask.site_id).where(Ask.dataset_id == dataset_id, col(Ask.blob_id) > "")
        return not self.present().isdisjoint(session.exec(sent))

    def node_keys(self, session: Session, dataset_id: int) -> dict[int, bytes]:
        own = select(Site.id, Site.node_key).where(Site.dataset_id == dataset_id)
        return {site: key for site, key in session.exec(own) if key}

    def takes(self, session: Session, job: Job) -> bool:
        """Whether this process should run the job, or leave it to the one that holds the line."""
        if not session.get_one(Dataset, job.dataset_id).federated:
            return self.settings.jobs
        if not self.link:
            return self.settings.jobs and not (job.waits_for or self.is_held())
        # Now and then even so: it may have come to need those sites no more.
        rested = job.lease_until is None or job.lease_until < now()
        return not job.waits_for or rested or not self.lagging(session, job.waits_for)

    def carry(self, dataset_id: int) -> "Link":
        assert self.link
        with self._lock:
            self._carried.add(dataset_id)
        return self.link

    def cleanse(self, dataset_id: int) -> None:
        """The SuperLink keeps what it has passed on in its heap, so it must end."""
        with self._lock:
            if self.link and dataset_id in self._carried:
                # The others stay listed: their jobs may be about to send.
                self.link.wipe()
                self._carried.remove(dataset_id)


def owing(session: Session) -> set[int]:
    """The sites that have yet to answer an erasure."""
    still_open = select(Ask.site_id).where(col(Ask.site_id) > 0, col(Ask.erasure_id).is_not(None))
    return {site for site in session.exec(still_open) if site}
