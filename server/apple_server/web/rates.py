"""How often each token may ask. Counted in this process, so that it costs a request no write."""

import time
from collections.abc import Callable

from starlette.datastructures import Address

from apple.limits import Limits
from apple_server.caller import Caller
from apple_server.errors import RateLimitError

BURST_SECONDS = 10
"""Whoever has been quiet may send this many seconds' worth at once."""
REMEMBERED = 10_000

_TOO_MANY = {
    "requests_per_second": (
        "This token sends too many requests a second",
        "Slow down, send more rows in each",
    ),
    "bad_tokens_per_second": (
        "This address sends too many requests a second with no valid token",
        "Send a valid token, slow down",
    ),
}


class Rates:
    """For the event loop alone. Strangers count apart, so they cannot use up anyone's share."""

    def __init__(self, limits: Limits, clock: Callable[[], float] = time.monotonic) -> None:
        self._limits, self._clock = limits, clock
        self._paid_off: dict[str, dict[str, float]] = {limit: {} for limit in _TOO_MANY}
        """When each sender's requests so far would have ended, had they come at the limit."""

    def count(self, caller: Caller | None, client: Address | None) -> None:
        if caller:
            self._count("requests_per_second", caller.name)
        else:
            self._count("bad_tokens_per_second", client.host if client else "")

    def _count(self, limit: str, sender: str) -> None:
        now, senders = self._clock(), self._paid_off[limit]
        paid_off = max(senders.get(sender, now), now) + 1 / getattr(self._limits, limit)
        if paid_off - now > BURST_SECONDS:
            raise RateLimitError(self._limits.refusal(limit, *_TOO_MANY[limit]))
        if sender not in senders and len(senders) >= REMEMBERED:
            del senders[next(iter(senders))]
        senders[sender] = paid_off
