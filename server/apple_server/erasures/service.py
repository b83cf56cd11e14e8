"""Requests as callers make them."""

from collections.abc import Sequence

from sqlmodel import Session

from apple.api import erasures as api
from apple_server.caller import Caller
from apple_server.datasets.service import schema_of
from apple_server.erasures.acceptance import accept
from apple_server.erasures.reports import describe_erasure, dry_run
from apple_server.erasures.selection import datasets_in, resolve
from apple_server.errors import InvalidError
from apple_server.storage.store import Store
from apple_server.storage.tables import Dataset


def request(
    store: Store,
    caller: Caller,
    reason: api.Reason,
    scope: api.Scope,
    requests: Sequence[api.Request],
) -> list[api.Erasure]:
    """All are accepted, or none."""
    with store.db.write() as session:
        datasets = _reach(session, caller, scope)
        matches = resolve(session, store.pseudonyms, datasets, requests)
        _explain_missing_subjects(session, datasets, requests)
        within = None if scope.all_datasets else datasets[0]
        filed = accept(
            session, caller.name, reason, within, list(zip(requests, matches, strict=True))
        )
    # Out here, so that a long list does not keep other writers waiting.
    with store.db.read() as session:
        return [
            describe_erasure(session, erasure).with_ids(ids)
            for erasure, ids in zip(filed, requests, strict=True)
        ]


def plan(store: Store, caller: Caller, reason: api.Reason, selection: api.Selection) -> api.Erasure:
    with store.db.read() as session:
        datasets = _reach(session, caller, selection)
        _explain_missing_subjects(session, datasets, [selection])
        (matches,) = resolve(session, store.pseudonyms, datasets, [selection])
        return dry_run(session, matches, reason).with_ids(selection)


def _explain_missing_subjects(
    session: Session, datasets: Sequence[Dataset], requests: Sequence[api.Request]
) -> None:
    """There, "no match" would read as "not in the data", which nobody knows."""
    schemas = [schema_of(session, dataset) for dataset in datasets if dataset.schema_version]
    if (
        schemas
        and any(ids.subjects for ids in requests)
        and not any(s.subject_column for s in schemas)
    ):
        raise InvalidError(
            f"{', '.join(dataset.name for dataset in datasets[:5])}: there is no subject column, "
            "so no subject can be found. Name the person's records or their source instead."
        )


def _reach(session: Session, caller: Caller, scope: api.Scope) -> list[Dataset]:
    datasets = datasets_in(session, scope)
    for dataset in datasets:
        caller.require_whole(dataset)
    return datasets
