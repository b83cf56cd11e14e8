"""What passes through Ray is sealed under a key that the two ends agree on, and that never travels.

Ray may keep, spill or log any argument or result. Once both ends have dropped the key of a task,
none of that can be opened.
"""

from itertools import count

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

NONCE_BYTES = 12


class Seal:
    """One end of one task. The ends exchange their `offer`, and messages are opened in order."""

    def __init__(self) -> None:
        self._private = X25519PrivateKey.generate()
        self.offer = self._private.public_key().public_bytes_raw()
        self._sent, self._received = count(), count()

    def accept(self, offer: bytes) -> None:
        shared = self._private.exchange(X25519PublicKey.from_public_bytes(offer))
        self._outward = AESGCM(HKDF(SHA256(), 32, None, self.offer + offer).derive(shared))
        self._inward = AESGCM(HKDF(SHA256(), 32, None, offer + self.offer).derive(shared))

    def close(self, message: bytes) -> bytes:
        return self._outward.encrypt(next(self._sent).to_bytes(NONCE_BYTES), message, None)

    def open(self, sealed: bytes) -> bytes:
        return self._inward.decrypt(next(self._received).to_bytes(NONCE_BYTES), sealed, None)
