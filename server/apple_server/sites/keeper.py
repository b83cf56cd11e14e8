"""Opens the port for sites once there is one, and keeps Flower level with the database."""

import logging
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from sqlmodel import col, select, update

from apple.errors import AppleError
from apple_server.fleet.address import FOLDER, identity, site_port
from apple_server.fleet.line import Line
from apple_server.fleet.tables import Ask, Site
from apple_server.listening import Tls, listen, served_aside
from apple_server.sites.gateway import create_gateway
from apple_server.storage.store import Store
from apple_server.storage.tables import now
from apple_server.web.dependencies import Context

TICK_SECONDS = 0.1
IDLE_SECONDS = 0.5

log = logging.getLogger(__name__)


class Keeper:
    def __init__(self, registry: Context, host: str) -> None:
        self._registry, self._host = registry, host
        self._stopping, self._opened = threading.Event(), ExitStack()
        self._thread = threading.Thread(target=self._loop, name="sites", daemon=True)
        self._admitted: set[bytes] | None = None
        self._complaint = ""

    def start(self) -> None:
        """The first turn comes before any job is claimed, so that none finds the line missing."""
        self._turn()
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._opened.close()
        with suppress(AppleError, OSError):
            mark_offline(self._registry.store, self._registry.line)

    def _loop(self) -> None:
        while not self._stopping.wait(TICK_SECONDS if self._registry.line.link else IDLE_SECONDS):
            self._turn()

    def _turn(self) -> None:
        try:
            self._level()
        except Exception as error:
            if str(error) != self._complaint:  # it is tried again and again
                foreseen = isinstance(error, AppleError)
                cause = str(error) if foreseen else error  # the log drops an error's text
                log.error("Sites cannot be served. %s", cause, exc_info=not foreseen)
            self._complaint = str(error)

    def _level(self) -> None:
        store, line = self._registry.store, self._registry.line
        with store.db.read() as session:
            sites = session.exec(select(Site.id, Site.node_key, Site.online)).all()
            mail = select(Ask.site_id).where(col(Ask.site_id) > 0, col(Ask.blob_id).is_not(None))
            line.with_mail = set(session.exec(mail)) if sites else set()
        if sites and not line.link:
            self._open()
        if not line.link:
            return
        if (keys := {key for _, key, _ in sites if key}) != self._admitted:
            line.link.admit(keys)
            self._admitted = keys
        present = line.present()
        if changed := [site for site, _, online in sites if online != (site in present)]:
            with store.db.write() as session:
                for site in changed:
                    own = update(Site).where(col(Site.id) == site)
                    session.exec(own.values(online=site in present, since=now()))

    def _open(self) -> None:
        from apple_flower.link import Link  # late, since most registries have no site

        registry, line = self._registry, self._registry.line
        if not (lock := line.hold()):
            return
        with ExitStack() as stack:
            stack.callback(lock.release)
            try:
                listener = stack.enter_context(listen(self._host, site_port(registry.settings)))
            except AppleError as error:
                raise AppleError(str(error).replace("--port", "--site-port")) from None
            link = Link(registry.store.home / FOLDER / "flower")
            # On disk only until it is loaded: it comes from the secret, which lives elsewhere.
            with tempfile.NamedTemporaryFile(dir=registry.settings.keys) as pem:
                certificate, key = identity(registry.store.pseudonyms)
                pem.write(certificate.public_bytes(Encoding.PEM))
                pem.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
                pem.flush()
                tls = Tls(Path(pem.name), Path(pem.name))
                stack.enter_context(
                    served_aside(create_gateway(registry, link.fleet), listener, tls)
                )
            stack.enter_context(link)  # left first, which ends the polls that the port holds
            registry.store.purge()  # a crash may have come between an answer and its purge
            line.link = link
            stack.callback(setattr, line, "link", None)
            self._opened = stack.pop_all()


def mark_offline(store: Store, line: Line) -> None:
    """With nobody to serve them, no site is online, whatever a crash has left in the database."""
    with store.db.read() as session:
        if not session.exec(select(Site.id).where(Site.online)).first() or line.is_held():
            return
    with store.db.write() as session:
        session.exec(update(Site).where(col(Site.online)).values(online=False, since=now()))
