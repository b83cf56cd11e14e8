"""Who may read proof. It cannot be redacted, so it is shown whole or not at all."""

from sqlmodel import Session, select

from apple_server.caller import Caller
from apple_server.erasures.reports import find_erasure
from apple_server.errors import ForbiddenError
from apple_server.storage.tables import Dataset, Erasure, Selector


def find_provable(session: Session, caller: Caller, erasure_id: int) -> Erasure:
    """A receipt also tells where an id is not, so all that was searched must be the caller's."""
    erasure, searched = find_erasure(session, caller, erasure_id), select(Dataset)
    own = select(Selector.dataset_id).where(Selector.erasure_id == erasure.id)
    if scope := session.exec(own.limit(1)).first():
        searched = searched.where(Dataset.id == scope)
    for dataset in session.exec(searched):
        caller.require_whole(dataset)
    return erasure


def require_auditor(caller: Caller) -> None:
    if caller.clearances is not None:
        raise ForbiddenError(
            f'This covers every label, and token "{caller.name}" is cleared for only some. '
            "Use a token that is cleared for all."
        )
