"""From the ids that a user named, by option or in a list, to requests."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from apple.api.erasures import Request, SelectorKind, Terms
from apple.errors import DataError
from apple_clients.errors import ApiError, checked

KINDS: tuple[SelectorKind, ...] = get_args(SelectorKind)


@dataclass(frozen=True)
class Entry:
    kind: SelectorKind
    id: str
    place: str
    """Where it was named, for errors."""
    terms: Terms | None = None
    """Only from a list that has a column for any of them."""


def ids_of(entries: Sequence[Entry]) -> dict[str, Any]:
    """The fields of `Ids`, with each id once."""
    return {
        f"{kind}s": list(dict.fromkeys(entry.id for entry in entries if entry.kind == kind))
        for kind in KINDS
    }


def per_person(entries: Sequence[Entry], defaults: Terms) -> list[Request]:
    """The entries of one subject join, as do sources and records that share its reference.

    A subject who has two references has two requests, so that each can be looked up.
    """
    references: dict[tuple[str, str], str] = {}
    subjects: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        if reference := _terms(entry).reference:
            references.setdefault((entry.kind, entry.id), reference)
            subjects[reference] |= {entry.id} if entry.kind == "subject" else set()

    groups: dict[tuple[str | None, Hashable], list[Entry]] = defaultdict(list)
    for entry in entries:
        own = (entry.kind, entry.id)
        reference = _terms(entry).reference or references.get(own)
        is_one_person = reference is not None and len(subjects[reference]) <= 1
        groups[reference, None if is_one_person else own].append(entry)
    return [_request(group, reference, defaults) for (reference, _), group in groups.items()]


def _request(group: Sequence[Entry], reference: str | None, defaults: Terms) -> Request:
    def earliest(name: str) -> object:
        given: Iterable[Any] = (getattr(_terms(entry), name) for entry in group)
        return min(filter(None, given), default=getattr(defaults, name))

    try:
        return checked(
            Request,
            **ids_of(group),
            reference=reference or defaults.reference,
            received_at=earliest("received_at"),
            deadline=earliest("deadline"),
        )
    except ApiError as error:
        raise DataError(f"{group[0].place}: {error}") from None


def _terms(entry: Entry) -> Terms:
    return entry.terms or Terms()
