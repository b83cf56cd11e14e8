"""Tuning the registry's machine."""

from apple.api.tuning import PARTS, Part, Tune, Tuning
from apple_clients.calls.base import Calls
from apple_clients.errors import checked
from apple_clients.routes import route


class TuningCalls(Calls):
    def tune(self, *parts: Part) -> Tuning:
        """Measures those parts, or all, and keeps the result. It may take a minute."""
        return self._api.call("POST", route("tuning"), Tuning, checked(Tune, parts=parts or PARTS))

    def tuning(self) -> Tuning:
        return self._api.call("GET", route("tuning"), Tuning)
