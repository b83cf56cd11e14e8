"""Impact, plans and reshaping."""

from collections.abc import Callable, Iterable
from typing import Literal

from apple.api.jobs import Job
from apple.api.segments import Impact, ImpactOrder, Place, Plan, PlanOrder, Proposal, Reshaping
from apple.recipe import Arch
from apple_clients.calls.base import Texts, several
from apple_clients.calls.models import ModelCalls
from apple_clients.errors import ApiError, checked
from apple_clients.routes import version_route

Waiting = Callable[[Job], Job]
"""Takes the place of `wait`, as to show progress."""


class SegmentCalls(ModelCalls):
    def impact(self, ref: str, most_sources: int = 10, *, wait: Waiting | None = None) -> Impact:
        """Trains a throw-away model without each of at most `most_sources` sources."""
        path = version_route(self._pinned(ref), "impact")
        job = self._api.call("POST", path, Job, checked(ImpactOrder, most_sources=most_sources))
        return self._api.call("GET", path, Impact, job=(wait or self.wait)(job).id)

    def plan(
        self,
        ref: str,
        shards: Iterable[int | Literal["each"]] = (1, 4, 20),
        slices: Iterable[int] | None = None,
        arch: Arch | None = None,
        *,
        wait: Waiting | None = None,
    ) -> Plan:
        """Trains a throw-away model for each pair of counts, on the version's records."""
        path = version_route(self._pinned(ref), "plan")
        order = checked(PlanOrder, shards=shards, slices=slices, arch=arch)
        job = self._api.call("POST", path, Job, order)
        return self._api.call("GET", path, Plan, job=(wait or self.wait)(job).id)

    def reshape(
        self,
        ref: str,
        at_risk: Texts = (),
        place: Place | None = None,
        *,
        wait: Waiting | None = None,
    ) -> Proposal:
        """Measures impact first if need be. `train(model, **proposal.settings())` applies it."""
        asked = checked(Reshaping, at_risk=several(at_risk), place=place)
        pinned = self._pinned(ref)
        try:
            self._api.call("GET", version_route(pinned, "impact"), Impact)
        except ApiError as refusal:
            if refusal.status == 404 and self.version(pinned).scores:
                self.impact(pinned, most_sources=0, wait=wait)
        return self._api.call("POST", version_route(pinned, "reshape"), Proposal, asked)

    def _pinned(self, ref: str) -> str:
        """By number, since an alias may move while the job runs."""
        version = self.version(ref)
        return f"{version.model}:{version.version}"
