"""One attempt at an address."""

import ssl
import threading
import time
from collections.abc import Sequence
from functools import cache
from urllib.parse import urlsplit

import httpx

from apple_server.events.messages import Message
from apple_server.events.signing import Secrets, signed_headers
from apple_server.events.tables import Webhook

TIMEOUT_SECONDS = 5.0
LOOPBACK = ("localhost", "127.0.0.1", "::1")


def post(webhook: Webhook, secrets: Secrets, messages: Sequence[Message]) -> str | None:
    """What went wrong, if anything. The text is stored, so it quotes nothing of the answer."""
    headers = {"Content-Type": "application/json", "User-Agent": "apple-registry"}
    if webhook.bearer:
        headers["Authorization"] = f"Bearer {secrets.open(webhook.bearer)}"
    # A proxy from the environment could not reach this machine.
    remote = urlsplit(webhook.url).hostname not in LOOPBACK
    try:
        for message in messages:
            signed = signed_headers(secrets.signing_key, message.id, int(time.time()), message.body)
            with httpx.Client(timeout=TIMEOUT_SECONDS, verify=_tls(), trust_env=remote) as http:
                status = _status(http, webhook.url, headers | signed, message.body)
            if 300 <= status < 400:
                return f"The address answered {status}. No redirect is followed: add the final one."
            if not 200 <= status < 300:
                return f"The address answered {status}."
    except httpx.TimeoutException:
        return f"The address gave no answer in {TIMEOUT_SECONDS:g} seconds."
    except (httpx.ConnectError, httpx.InvalidURL, OSError, UnicodeError) as error:
        return f"The address cannot be reached: {error}."
    except httpx.HTTPError:
        return "The connection broke, or the answer was too slow or not HTTP."
    return None


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates takes longer than a delivery."""
    return httpx.create_ssl_context()


def _status(http: httpx.Client, url: str, headers: dict[str, str], body: bytes) -> int:
    """The answer's body is never read."""
    # httpx times each read alone, so an answer that trickles in would never time out.
    limit = threading.Timer(2 * TIMEOUT_SECONDS, http.close)
    limit.daemon = True
    limit.start()
    try:
        with http.stream("POST", url, headers=headers, content=body) as response:
            return response.status_code
    finally:
        limit.cancel()
