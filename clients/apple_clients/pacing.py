"""How long to wait when a registry, or a proxy in front of it, says that requests come too fast."""

import random
import time
from email.utils import mktime_tz, parsedate_tz

import httpx


def retry_after(response: httpx.Response) -> float | None:
    """None for any answer but 429, the one that says that nothing was done."""
    if response.status_code != httpx.codes.TOO_MANY_REQUESTS:
        return None
    asked = response.headers.get("retry-after", "").strip()
    if asked.isdecimal():
        seconds = float(asked)
    else:
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(asked)) else 1
    # A little apart, or the clients that were refused together would come back together.
    return max(seconds, 0.1) * random.SystemRandom().uniform(1, 1.25)
