"""Keyed stand-ins for ids. Without the registry's secret, not even a guess can be checked."""

import hmac
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Pseudonyms:
    secret: bytes = field(repr=False)

    def of(self, kind: str, text: str) -> bytes:
        return self.key(kind, text.encode(errors="surrogatepass"))[:16]

    def content(self, dataset: str, source: str, record_id: str, digest: bytes) -> bytes:
        """Of a record as a whole. The lengths keep one text from passing for another."""
        names = f"{dataset}/{len(source)}/{source}/{record_id}"
        return self.key("content", digest + names.encode())[:16]

    def key(self, purpose: str, message: bytes) -> bytes:
        return hmac.digest(self.secret, purpose.encode() + b"\0" + message, "sha256")
