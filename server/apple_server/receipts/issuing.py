"""Signing a receipt once its erasure has ended, and keeping it as it is ever after."""

from typing import TYPE_CHECKING

from sqlmodel import Session, col, select

from apple.api import receipts as api
from apple_server.audit.log import record
from apple_server.receipts.access import find_provable
from apple_server.receipts.drafting import Draft, draft
from apple_server.receipts.tables import Receipt
from apple_server.storage.store import Store
from apple_server.storage.tables import SYSTEM, Erasure, ErasureJob, Job, now
from apple_server.tokens.caller import Caller

if TYPE_CHECKING:
    from apple.proof.envelopes import SigningKey

AT_A_TIME = 50
"""So that a long list keeps neither other writers nor the end of a command waiting."""


def signing_key(store: Store) -> "SigningKey":
    # Late, since every command on a folder starts the service and few of them sign.
    from apple.proof.envelopes import SigningKey

    return SigningKey(store.pseudonyms.key("receipts", b""))


def receipt_for(store: Store, caller: Caller, erasure_id: int) -> str:
    with store.db.read() as session:
        erasure = find_provable(session, caller, erasure_id)
        if stored := session.get(Receipt, erasure.id):
            return stored.envelope
        drafted = draft(session, erasure)
    key = signing_key(store)
    with store.db.write() as session:
        return _issue(session, key, drafted).envelope


def issue_receipts(store: Store) -> None:
    """The chore. A receipt says how things stood at the end, whenever someone asks for it."""
    unfinished = select(ErasureJob.erasure_id).join(Job).where(Job.status != "done")
    due = select(Erasure).where(
        col(Erasure.id).not_in(select(Receipt.erasure_id)), col(Erasure.id).not_in(unfinished)
    )
    with store.db.read() as session:
        ended = session.exec(due.order_by(col(Erasure.id)).limit(AT_A_TIME)).all()
    drafts = []
    for erasure in ended:
        with store.db.read() as session:  # one each, since an erasure waits for open snapshots
            drafts.append(draft(session, erasure))
    if drafts:
        key = signing_key(store)
        with store.db.write() as session:
            for drafted in drafts:
                _issue(session, key, drafted)


def _issue(session: Session, key: "SigningKey", drafted: Draft) -> Receipt:
    erasure_id = drafted["erasure"]
    if first := session.get(Receipt, erasure_id):  # another thread or process was quicker
        return first
    head = record(session, SYSTEM, "receipt.issued", erasure=erasure_id)
    anchor = api.Anchor(number=head.number, hash=head.hash.hex())
    envelope = key.sign(api.Receipt(**drafted, issued_at=now(), log=anchor))
    session.add(receipt := Receipt(erasure_id=erasure_id, envelope=envelope))
    return receipt
