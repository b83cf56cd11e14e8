"""Erasures."""

from collections.abc import Callable, Iterator

from apple.api.base import Page
from apple.api.erasures import Erasure, Selection
from apple_clients.calls.base import Calls, Texts, pace, several
from apple_clients.errors import ErasureFailed, checked
from apple_clients.routes import route


class ErasureCalls(Calls):
    def forget(
        self,
        dataset: str | None = None,
        *,
        all_datasets: bool = False,
        sources: Texts = (),
        subjects: Texts = (),
        records: Texts = (),
        dry_run: bool = False,
        wait: bool = True,
    ) -> Erasure:
        """Takes data out of datasets and models. Ids that match nothing are in `unmatched`."""
        selection = _selection(dataset, all_datasets, sources, subjects, records, dry_run)
        return self._erase("forget", selection, wait)

    def retire(
        self,
        dataset: str | None = None,
        *,
        all_datasets: bool = False,
        sources: Texts = (),
        subjects: Texts = (),
        records: Texts = (),
        dry_run: bool = False,
        wait: bool = True,
    ) -> Erasure:
        """As `forget`, for data that is merely old or wrong: it leaves no tombstone."""
        selection = _selection(dataset, all_datasets, sources, subjects, records, dry_run)
        return self._erase("retire", selection, wait)

    def _erase(self, verb: str, selection: Selection, wait: bool) -> Erasure:
        erasure = self._api.call("POST", route(verb), Erasure, selection)
        return (self.wait_for_erasure(erasure) if wait else erasure).with_ids(selection)

    def erasure(self, id: int, wait: float = 0) -> Erasure:
        return self._api.call("GET", route("forget", id), Erasure, wait=wait or None)

    def erasures(self) -> Iterator[Erasure]:
        return self._api.items("GET", route("forget"), Page[Erasure])

    def wait_for_erasure(
        self, erasure: Erasure | int, watch: Callable[[Erasure], None] | None = None
    ) -> Erasure:
        erasure = self.erasure(erasure) if isinstance(erasure, int) else erasure
        while erasure.status == "running" and erasure.id is not None:
            if watch:
                watch(erasure)
            erasure = self.erasure(erasure.id, pace(watch))
        if erasure.status == "failed":
            raise ErasureFailed(erasure)
        return erasure


def _selection(
    dataset: str | None,
    all_datasets: bool,
    sources: Texts,
    subjects: Texts,
    records: Texts,
    dry_run: bool,
) -> Selection:
    return checked(
        Selection,
        dataset=dataset,
        all_datasets=all_datasets,
        sources=several(sources),
        subjects=several(subjects),
        records=several(records),
        dry_run=dry_run,
    )
