"""Datasets, sources and records."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import EllipsisType
from typing import Any

from apple.api.base import Page
from apple.api.datasets import (
    Added,
    AddOptions,
    ChangedSource,
    Dataset,
    NewDataset,
    Record,
    RecordSearch,
    SchemaChange,
    SchemaVersion,
    Source,
    SourceChange,
)
from apple.api.lineage import Lineage
from apple.data.schema import Column, Schema
from apple.data.wording import listed
from apple.errors import DataError
from apple_clients.calls.base import Row, Texts, When, several
from apple_clients.calls.erasures import ErasureCalls
from apple_clients.errors import checked
from apple_clients.files import StrPath
from apple_clients.routes import route


class DatasetCalls(ErasureCalls):
    def add(self, dataset: str, *paths: StrPath, wait: bool = True, **options: Any) -> Added:
        """Streams files and folders into a dataset. `options` are the fields of `AddOptions`."""
        path = route("datasets", dataset, "sources")
        settings = checked(AddOptions, **options)
        if (names := _shared_by_folders(paths)) and self._names_become_sources(dataset, settings):
            raise DataError(
                f"More than one folder is named {listed(names)}, so they would be one source. "
                "Add each by itself with its own --source, or give --source if they are one."
            )
        added = self._api.upload(path, Added, paths, settings)
        if wait and added.erasure:
            added.erasure = self.wait_for_erasure(added.erasure)
        return added

    def _names_become_sources(self, dataset: str, options: AddOptions) -> bool:
        if options.source or options.source_column:
            return False
        known = (each.schema_ for each in self.datasets() if each.name == dataset)
        schema = options.schema_ or next(known, None)
        return not (schema and schema.source_column)

    def create_dataset(self, name: str, schema: Schema | Row | None = None) -> Dataset:
        body = checked(NewDataset, name=name, schema=schema)
        return self._api.call("POST", route("datasets"), Dataset, body)

    def datasets(self) -> Iterator[Dataset]:
        return self._api.items("GET", route("datasets"), Page[Dataset])

    def dataset(self, name: str) -> Dataset:
        return self._api.call("GET", route("datasets", name), Dataset)

    def schema(self, dataset: str, version: int | None = None) -> SchemaVersion:
        path = route("datasets", dataset, "schema")
        return self._api.call("GET", path, SchemaVersion, version=version)

    def extend_schema(
        self, dataset: str, classes: Texts = (), columns: Iterable[Column | Row] = ()
    ) -> SchemaVersion:
        body = checked(SchemaChange, add_classes=several(classes), add_columns=columns)
        return self._api.call("PATCH", route("datasets", dataset, "schema"), SchemaVersion, body)

    def sources(self, dataset: str) -> Iterator[Source]:
        return self._api.items("GET", route("datasets", dataset, "sources"), Page[Source])

    def change_source(
        self,
        dataset: str,
        source: str,
        *,
        label: str | None = None,
        expires_at: When | EllipsisType | None = ...,
        wait: bool = True,
    ) -> ChangedSource:
        """A new label revokes the versions that hold the source. `expires_at=None` means never."""
        expiry = {} if expires_at is ... else {"expires_at": expires_at}
        body = checked(SourceChange, source=source, label=label, **expiry)
        path = route("datasets", dataset, "sources")
        changed = self._api.call("PATCH", path, ChangedSource, body)
        if wait and changed.erasure:
            changed.erasure = self.wait_for_erasure(changed.erasure)
        return changed

    def records(
        self,
        dataset: str,
        source: str | None = None,
        subject: str | None = None,
        record: str | None = None,
    ) -> Iterator[Record]:
        search = checked(RecordSearch, source=source, subject=subject, record=record)
        path = route("datasets", dataset, "records", "search")
        return self._api.items("POST", path, Page[Record], search)

    def record_page(
        self, dataset: str, limit: int = 100, cursor: str | None = None, **search: str | None
    ) -> Page[Record]:
        """One page of `records`, for a caller who keeps the cursor."""
        path, body = (
            route("datasets", dataset, "records", "search"),
            checked(RecordSearch, **search),
        )
        return self._api.call("POST", path, Page[Record], body, limit=limit, cursor=cursor)

    def lineage(self, dataset: str | None = None) -> Lineage:
        return self._api.call("GET", route("lineage"), Lineage, dataset=dataset)


def _shared_by_folders(paths: Iterable[StrPath]) -> list[str]:
    """The registry refuses files of one name, but cannot tell two such folders from one."""
    given = (Path(path).expanduser() for path in paths)
    uses = Counter(path.name or path.resolve().name for path in given if path.is_dir())
    return [name for name, count in uses.items() if count > 1]
