"""Requests to take data out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from apple.api.audits import ErasureAudit
from apple.api.base import Body, Id, Moment
from apple.value import Value

SelectorKind = Literal["source", "subject", "record"]
Reason = Literal["forget", "retire", "replace", "expire", "relabel"]

CLOCK_SKEW = timedelta(minutes=5)
"""How far ahead of the registry's clock a caller's "now" may be."""


class Scope(Value):
    dataset: str | None = None
    all_datasets: bool = False

    @model_validator(mode="after")
    def _is_one_of_the_two(self) -> Self:
        if (self.dataset is None) != self.all_datasets:
            raise ValueError("name a dataset or ask for all datasets, one of the two")
        return self


class Ids(Value):
    sources: tuple[Id, ...] = ()
    subjects: tuple[Id, ...] = ()
    records: tuple[Id, ...] = ()
    """Each an id, or `SOURCE/ID` where several sources use that id."""

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.sources or self.subjects or self.records):
            raise ValueError("name at least one source, subject or record")
        return self

    def ids(self) -> dict[SelectorKind, tuple[str, ...]]:
        return {"source": self.sources, "subject": self.subjects, "record": self.records}


class Terms(Value):
    reference: Annotated[Id, Field(max_length=200)] | None = None
    """The caller's own, such as a ticket's number. It is kept, so it must name nobody."""
    received_at: Moment | None = None
    """By default, now."""
    deadline: Moment | None = None
    """By default, a month after it was received."""


class Request(Ids, Terms):
    @model_validator(mode="after")
    def _keeps_no_id(self) -> Self:
        _require_nameless([self])
        return self

    @model_validator(mode="after")
    def _has_its_times_in_order(self) -> Self:
        now = datetime.now(UTC)
        received = self.received_at or now
        if received > now + CLOCK_SKEW:
            raise ValueError(
                f"it cannot have been received in the future, at {received:%F %R} UTC. "
                "Correct the time, or leave it out to mean now"
            )
        if self.deadline and self.deadline < received:
            raise ValueError(
                f"its deadline, {self.deadline:%F %R} UTC, is before it was received, at "
                f"{received:%F %R} UTC. Correct the deadline, or say when it was received"
            )
        return self


def _require_nameless(requests: Sequence[Request]) -> None:
    ids = {text.casefold() for request in requests for text in _texts(request)}
    for reference in filter(None, (request.reference for request in requests)):
        if held := ids.intersection(_parts(reference.casefold())):
            raise ValueError(
                f'a reference is kept for good, so "{reference}" cannot hold the forgotten id '
                f'"{min(held)}". Give another reference'
            )


def _texts(ids: Ids) -> Iterable[str]:
    """With the bare id of each `SOURCE/ID`."""
    bare = (key[slash.end() :] for key in ids.records for slash in re.finditer("/", key))
    return (*ids.sources, *ids.subjects, *ids.records, *bare)


def _parts(text: str) -> Iterator[str]:
    """Each stretch that splits no run of letters and digits. An id may hold delimiters itself."""
    cuts = [at.start() for at in re.finditer(r"(?<![^\W_])|(?![^\W_])", text)]
    return (text[start:end] for start, end in combinations(cuts, 2))


class Selection(Scope, Request):
    dry_run: bool = False
    audit: bool = Field(default=False, exclude_if=lambda asked: not asked)
    """Attack the models with these records before and after. The figures go into the receipt."""


class RequestList(Scope):
    requests: Annotated[tuple[Request, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _keeps_no_id(self) -> Self:
        _require_nameless(self.requests)
        return self


class Lift(Scope, Ids):
    pass


class Lifted(Body):
    lifted: int
    standing: int
    """Tombstones for these ids that were set for all datasets, and must be lifted for all."""


class ErasureSearch(Body):
    open: bool = False
    """Only those that have not ended."""
    overdue: bool = False
    reference: str | None = None


class Unmatched(Body):
    """An id that matched no record, so that nothing was erased for it."""

    kind: SelectorKind
    position: int
    """In the request's list of that kind, from 0."""
    id: str | None = None
    """Only in the answer to the request itself: the registry keeps no raw id."""


class Revocation(Body):
    model: str
    version: int
    aliases: list[str]
    """The aliases that it had, and that move to its successor."""
    successor: int | None
    withdrawn: bool = False
    """The privacy budget or a site refuses a successor, so its aliases answer 410."""


class SiteAnswer(Body):
    site: str | None
    """Null once the site has been taken out as a whole."""
    dataset: str
    status: Literal["to_ask", "asked", "acknowledged", "removed"]
    """`removed`: it was taken out, with all its records, before it answered."""
    records: int | None = None
    """How many it has dropped."""


class Erasure(Body):
    id: int | None
    """Null for a dry run."""
    reason: Reason
    status: Literal["planned", "running", "done", "failed", "no_match"]
    """`done` means that all that was tainted is destroyed and every alias has moved."""
    dry_run: bool
    datasets: list[str]
    """Those in which something matched."""
    records: int
    unmatched: list[Unmatched]
    unsearched: list[str] = Field(default_factory=list)
    """Datasets with no subject column. They may hold its subjects, and nothing can tell."""
    stages_destroyed: int
    stages_trained: int
    """So far; in a dry run, how many would be."""
    stages_total: int
    """In the successors."""
    estimated_seconds: float | None = None
    """In a dry run, how long it would take on an idle registry. Null where nothing says."""
    estimate_covers: Literal["request", "training"] | None = None
    """Only the training, until `apple tune` has measured the rest."""
    revoked: list[Revocation]
    notes: list[str]
    jobs: list[int]
    sites: list[SiteAnswer] = Field(default_factory=list)
    """Those that are asked for its subjects and records."""
    waiting_for: list[str] = Field(default_factory=list)
    """Sites that are offline. The registry has done all that it can without them."""
    error: str | None = None
    alerts: list[str] = Field(default_factory=list)
    """Successors that score worse than their model's margin allows, or could not be compared."""
    audit: ErasureAudit | None = Field(default=None, exclude_if=lambda audit: audit is None)
    """If the request asked for one, once it has ended."""
    restored: bool = False
    """It was made after a backup that has since been restored, or its receipt was."""
    requested_by: str | None = None
    reference: str | None = None
    received_at: datetime | None = None
    deadline: datetime | None = None
    overdue: bool = False
    """It had not ended by its deadline."""
    accepted_at: datetime | None = None
    finished_at: datetime | None = None

    def with_ids(self, selection: Ids) -> Self:
        """Names the unmatched ids again, from the caller's own copy of the request."""
        ids = selection.ids()
        named = [
            miss.model_copy(update={"id": ids[miss.kind][miss.position]}) for miss in self.unmatched
        ]
        return self.model_copy(update={"unmatched": named})
