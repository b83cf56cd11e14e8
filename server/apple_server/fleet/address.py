"""Where sites find the registry, and the certificate by which they know it."""

import socket
from contextlib import suppress
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from filelock import FileLock

from apple_server.settings import Settings
from apple_server.storage.pseudonyms import Pseudonyms

FOLDER = "sites"
USUAL_PORT = 9092


def site_port(settings: Settings) -> int:
    """Chosen once and kept, since every code names it."""
    folder = settings.shared / FOLDER
    folder.mkdir(mode=0o700, exist_ok=True)
    kept = folder / "port"
    with FileLock(folder / "port.lock"):
        if settings.site_port or not kept.exists():
            port = settings.site_port or _free(USUAL_PORT if settings.site_port is None else 0)
            (folder / "port.draft").write_text(f"{port}\n")
            (folder / "port.draft").replace(kept)
        return int(kept.read_text())


def identity(pseudonyms: Pseudonyms) -> tuple[x509.Certificate, Ed25519PrivateKey]:
    """From the registry's secret alone, so that sites know a restored registry too."""
    key = Ed25519PrivateKey.from_private_bytes(pseudonyms.key("site port", b""))
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "APPLE registry")])
    always = datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
    return x509.CertificateBuilder(name, name, key.public_key(), 1, *always).sign(key, None), key


def _free(wished: int) -> int:
    with suppress(OSError), socket.create_server(("127.0.0.1", wished)) as trial:
        return int(trial.getsockname()[1])
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return int(trial.getsockname()[1])
