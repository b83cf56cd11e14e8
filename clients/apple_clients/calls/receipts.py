"""Receipts, the audit log and traces."""

from collections.abc import Iterator

from apple.api.base import Page
from apple.api.lineage import Origins, Trace, TraceQuery
from apple.api.receipts import Copies, Entry, IssuedReceipt, LogCheck, PublicKey
from apple.proof.chain import check_log
from apple_clients.calls.base import Calls, Texts, several
from apple_clients.errors import checked
from apple_clients.routes import route, version_route


class ReceiptCalls(Calls):
    def copies(self, erasure: int) -> Copies:
        """The outcome for each copy of its data, also while it runs."""
        return self._api.call("GET", route("forget", erasure, "copies"), Copies)

    def receipt(self, erasure: int, *, html: bool = False) -> bytes:
        """The signed file, for `apple.proof.envelopes.verify_receipt`, or a page to print."""
        path = route("forget", erasure, "receipt")
        return b"".join(self._api.chunks(path, format="html" if html else "json"))

    def receipts(self) -> Iterator[IssuedReceipt]:
        return self._api.items("GET", route("receipts"), Page[IssuedReceipt])

    def receipt_key(self) -> PublicKey:
        return self._api.call("GET", route("receipts", "key"), PublicKey)

    def log(self) -> Iterator[Entry]:
        """From the first entry on."""
        return self._api.items("GET", route("log"), Page[Entry])

    def log_tail(self, entries: int = 100) -> list[Entry]:
        """The last entries, up to 1,000, in the log's order."""
        page = self._api.call("GET", route("log"), Page[Entry], limit=entries, newest_first=True)
        return page.items[::-1]

    def verify_log(self, *held: str | bytes, key: str | bytes | None = None) -> LogCheck:
        """Checks the chain here, against the registry's receipts and those that you have `held`.

        Without a `key`, it takes the registry's word for which one is its own.
        """
        # Late, since the signature libraries would slow every other use of the SDK.
        from apple.proof.envelopes import verify_receipts

        # The receipts first: one that is issued meanwhile would point past the end of the log.
        documents: list[tuple[str, str | bytes]] = [
            *((f"Your receipt {at} of {len(held)}", one) for at, one in enumerate(held, start=1)),
            *((f"The stored receipt {one.erasure}", one.envelope) for one in self.receipts()),
        ]
        anchors = verify_receipts(documents, self.receipt_key().public_key if key is None else key)
        return check_log(self.log(), anchors)

    def trace(
        self,
        dataset: str | None = None,
        *,
        all_datasets: bool = False,
        sources: Texts = (),
        subjects: Texts = (),
        records: Texts = (),
    ) -> Trace:
        """Which sources hold these ids, what depends on them, and which erasures named them."""
        query = checked(
            TraceQuery,
            dataset=dataset,
            all_datasets=all_datasets,
            sources=several(sources),
            subjects=several(subjects),
            records=several(records),
        )
        return self._api.call("POST", route("trace"), Trace, query)

    def origins(self, ref: str) -> Origins:
        """From a version back to its sources."""
        return self._api.call("GET", version_route(ref, "trace"), Origins)
