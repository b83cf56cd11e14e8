"""The audit log's hash chain."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from apple.api.receipts import Entry, LogCheck, Receipt

START = bytes(32)


def link(previous: bytes, body: str) -> bytes:
    return hashlib.sha256(previous + body.encode()).digest()


def check_log(entries: Iterable[Entry], receipts: Iterable[Receipt]) -> LogCheck:
    """Anyone can hash a changed log again. Only a receipt's signature then gives that away."""
    awaited: dict[int, list[Receipt]] = defaultdict(list)
    for receipt in receipts:
        awaited[receipt.log.number].append(receipt)
    head, sound, anchored = START, 0, 0

    def broken(first_bad: int, fault: str) -> LogCheck:
        return LogCheck(
            ok=False, entries=sound, anchored=anchored, first_bad=first_bad, fault=fault
        )

    for number, entry in enumerate(entries, start=1):
        if entry.number != number:
            return broken(number, f"Entry {number} is missing: {entry.number} is in its place.")
        head = link(head, entry.body)
        if entry.hash != head.hex():
            return broken(number, f"Entry {number} was changed: it does not match its hash.")
        witnesses = awaited.pop(number, [])
        if other := next((one for one in witnesses if one.log.hash != entry.hash), None):
            return broken(
                anchored + 1,
                f"The log was rewritten between entries {anchored + 1} and {number}: "
                f"the receipt of erasure {other.erasure} has another hash for entry {number}.",
            )
        sound, anchored = number, number if witnesses else anchored
    if awaited:
        last = awaited[max(awaited)][0]
        return broken(
            sound + 1,
            f"The log was cut short: entry {sound + 1} is missing, and the receipt of erasure "
            f"{last.erasure} was issued at entry {last.log.number}.",
        )
    return LogCheck(ok=True, entries=sound, anchored=anchored)
