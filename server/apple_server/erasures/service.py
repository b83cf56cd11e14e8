"""Requests as callers make them."""

from collections.abc import Sequence

from sqlmodel import Session

from apple.api import erasures as api
from apple_server.audits.reports import foresee_audit
from apple_server.audits.tables import AuditedErasure
from apple_server.caller import Caller
from apple_server.erasures.acceptance import accept
from apple_server.erasures.asks import ask, questions, require_placed
from apple_server.erasures.marks import all_marks
from apple_server.erasures.reports import describe_erasure, dry_run
from apple_server.erasures.selection import datasets_in, resolve
from apple_server.erasures.tombstones import Tombstones, lift
from apple_server.storage.store import Store
from apple_server.storage.tables import Dataset
from apple_server.tuning.foresight import Foresight
from apple_server.workers.crew import Crew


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
        for ids, found in zip(requests, matches, strict=True):
            require_placed(session, datasets, ids, found)
        within = None if scope.all_datasets else datasets[0]
        filed = accept(
            session, caller.name, reason, within, list(zip(requests, matches, strict=True))
        )
        for erasure, ids in zip(filed, requests, strict=True):
            if isinstance(ids, api.Selection) and ids.audit:
                session.add(AuditedErasure(erasure_id=erasure.id))
        asked = [
            (erasure, question)
            for erasure, ids in zip(filed, requests, strict=True)
            for question in questions(session, datasets, ids)
        ]
        ask(store, session, "retire" if reason == "retire" else "forget", asked)
    # Out here, so that a long list does not keep other writers waiting.
    with store.db.read() as session:
        return [
            describe_erasure(session, erasure).with_ids(ids)
            for erasure, ids in zip(filed, requests, strict=True)
        ]


def plan(
    store: Store, crew: Crew, caller: Caller, reason: api.Reason, selection: api.Selection
) -> api.Erasure:
    with store.db.read() as session:
        datasets = _reach(session, caller, selection)
        (matches,) = resolve(session, store.pseudonyms, datasets, [selection])
        require_placed(session, datasets, selection, matches)
        sites = [question.site for question in questions(session, datasets, selection)]
        foresight = Foresight.of(store, crew)
        report = dry_run(session, matches, reason, sites, foresight).with_ids(selection)
        foresight.tell(report, store.home, crew)
        report.notes += foresee_audit(session, datasets, matches) if selection.audit else ()
        return report


def lift_everywhere(store: Store, caller: Caller, order: api.Lift) -> api.Lifted:
    """The sites keep tombstones of their own."""
    with store.db.write() as session:
        datasets = datasets_in(session, order)
        within = None if order.all_datasets else datasets[0]
        lifted, standing = lift(session, caller.name, within, all_marks(store.pseudonyms, order))
        freed = _less_standing(store, session, order) if standing else order
        ask(store, session, "lift", [(None, one) for one in questions(session, datasets, freed)])
        return api.Lifted(lifted=lifted, standing=standing)


def _less_standing(store: Store, session: Session, order: api.Lift) -> api.Lift:
    """Without the ids whose tombstones were set for every dataset, and so stay."""
    stones = Tombstones(session, store.pseudonyms, None, has_ids=True)

    def stands(**ids: tuple[str]) -> bool:
        return stones.name(all_marks(store.pseudonyms, order.model_copy(update=none | ids)))

    none: dict[str, tuple[str, ...]] = dict.fromkeys(("sources", "subjects", "records"), ())
    subjects = [text for text in order.subjects if not stands(subjects=(text,))]
    records = [text for text in order.records if not stands(records=(text,))]
    return order.model_copy(update={"subjects": subjects, "records": records})


def _reach(session: Session, caller: Caller, scope: api.Scope) -> list[Dataset]:
    datasets = datasets_in(session, scope)
    for dataset in datasets:
        caller.require_whole(dataset)
    return datasets
