"""A webhook's secrets, and signatures as Standard Webhooks has them."""

import hmac
from base64 import b64encode
from dataclasses import dataclass

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from apple_server.storage.pseudonyms import Pseudonyms

NONCE = bytes(12)  # a key encrypts one token, so the nonce need not vary


@dataclass(frozen=True)
class Secrets:
    """They follow from the key store's secret, so the database alone gives none away."""

    pseudonyms: Pseudonyms
    salt: bytes

    @property
    def signing_key(self) -> bytes:
        return self.pseudonyms.key("webhook", self.salt)

    @property
    def shown(self) -> str:
        return f"whsec_{b64encode(self.signing_key).decode()}"

    def seal(self, bearer: str) -> bytes:
        return self._cipher().encrypt(NONCE, bearer.encode(), None)

    def open(self, sealed: bytes) -> str:
        return self._cipher().decrypt(NONCE, sealed, None).decode()

    def _cipher(self) -> AESGCM:
        return AESGCM(self.pseudonyms.key("bearer", self.salt))


def signed_headers(key: bytes, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }
