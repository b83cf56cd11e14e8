"""The SDK: one method for each thing that the registry does."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from apple.api.base import Device, Page
from apple.api.datasets import (
    Added,
    AddOptions,
    Dataset,
    NewDataset,
    Record,
    RecordSearch,
    SchemaChange,
    SchemaVersion,
    Source,
)
from apple.api.erasures import Erasure, Selection
from apple.api.jobs import Built, Job, Verification
from apple.api.lineage import Lineage
from apple.api.models import (
    Alias,
    AliasTarget,
    Model,
    NewModel,
    Training,
    Version,
    VersionDetail,
)
from apple.api.predictions import Evaluation, Predictions, Rows
from apple.api.tokens import IssuedToken, NewToken, Role, Token
from apple.data.options import ReadOptions
from apple.data.schema import Column, Schema
from apple.errors import AppleError
from apple_clients import launcher
from apple_clients.connection import Connection
from apple_clients.errors import ErasureFailed, JobFailed, Shape, checked
from apple_clients.files import StrPath, written_whole
from apple_clients.routes import Ref, route, version_route

Texts = str | Iterable[str]
Row = Mapping[str, Any]

# The server answers the moment that the work ends, so these only pace the reports of progress.
_PATIENT_SECONDS = 30.0
_WATCHFUL_SECONDS = 0.2


class Client:
    """Talks to the server at `url`, or works on the folder `home` with no server.

    With neither, it uses APPLE_URL and APPLE_TOKEN, else the folder APPLE_HOME, else ~/.apple.
    A `ref` is `MODEL` (the latest version), `MODEL:3` or `MODEL@alias`.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, home: StrPath | None = None
    ) -> None:
        if url and home is not None:
            raise AppleError("Give a server's URL or a folder, not both.")
        if home is None:
            url = url or os.environ.get("APPLE_URL")
        self.embedded = not url
        """The registry runs inside this process, and stops when the client is closed."""
        with ExitStack() as stack:
            if url:
                token = token or os.environ.get("APPLE_TOKEN")
            else:
                folder = None if home is None else Path(home).expanduser()
                registry = stack.enter_context(launcher.embedded(folder))
                url, token = registry.url, token or registry.token
            self._api = Connection(url, token)
            stack.callback(self._api.close)
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        # A folder's registry ends its erasures before it stops, unless it hears of a Ctrl-C.
        self._resources.__exit__(*exception)

    # Datasets

    def add(self, dataset: str, *paths: StrPath, wait: bool = True, **options: Any) -> Added:
        """Streams files and folders into a dataset. `options` are the fields of `AddOptions`."""
        path = route("datasets", dataset, "sources")
        added = self._api.upload(path, Added, paths, checked(AddOptions, **options))
        if wait and added.erasure:
            added.erasure = self.wait_for_erasure(added.erasure)
        return added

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
        body = checked(SchemaChange, add_classes=_several(classes), add_columns=columns)
        return self._api.call("PATCH", route("datasets", dataset, "schema"), SchemaVersion, body)

    def sources(self, dataset: str) -> Iterator[Source]:
        return self._api.items("GET", route("datasets", dataset, "sources"), Page[Source])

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

    # Models

    def create_model(self, name: str, dataset: str | None = None, **recipe: Any) -> Model:
        body = checked(NewModel, name=name, dataset=dataset, recipe=recipe)
        return self._api.call("POST", route("models"), Model, body)

    def models(self) -> Iterator[Model]:
        return self._api.items("GET", route("models"), Page[Model])

    def model(self, name: str) -> Model:
        return self._api.call("GET", route("models", name), Model)

    def start_training(
        self,
        model: str,
        dataset: str | None = None,
        device: Device = "auto",
        rebuild: bool = False,
        **recipe: Any,
    ) -> Job:
        """`recipe` takes the fields of `RecipeChoices`. The first training creates the model."""
        body = checked(Training, dataset=dataset, device=device, rebuild=rebuild, recipe=recipe)
        return self._api.call("POST", route("models", model, "train"), Job, body)

    def train(
        self,
        model: str,
        dataset: str | None = None,
        device: Device = "auto",
        rebuild: bool = False,
        **recipe: Any,
    ) -> Built:
        return self.result(self.start_training(model, dataset, device, rebuild, **recipe), Built)

    # Versions

    def versions(self, model: str) -> Iterator[Version]:
        return self._api.items("GET", route("models", model, "versions"), Page[Version])

    def version(self, ref: str) -> VersionDetail:
        return self._api.call("GET", version_route(ref), VersionDetail)

    def alias(self, ref: str, name: str) -> Alias:
        target = Ref.parse(ref)
        path = route("models", target.model, "aliases", name)
        return self._api.call("PUT", path, Alias, checked(AliasTarget, version=target.version))

    def remove_alias(self, model: str, name: str) -> Alias:
        return self._api.call("DELETE", route("models", model, "aliases", name), Alias)

    def start_successor(self, ref: str) -> Job:
        return self._api.call("POST", version_route(ref, "successor"), Job)

    def successor(self, ref: str) -> Built:
        """Builds a revoked version again from what remains of its own records."""
        return self.result(self.start_successor(ref), Built)

    def start_verification(self, ref: str) -> Job:
        return self._api.call("POST", version_route(ref, "verify"), Job)

    def verify(self, ref: str) -> Verification:
        """Replays a version and compares bits. A mismatch is an answer, not an error."""
        return self.result(self.start_verification(ref), Verification)

    def weights(self, ref: str) -> bytes:
        return b"".join(self._api.chunks(version_route(ref, "weights")))

    def download(self, ref: str, path: StrPath) -> Path:
        target = Path(path).expanduser()
        with written_whole(target) as file:
            file.writelines(self._api.chunks(version_route(ref, "weights")))
        return target

    def predict(
        self,
        ref: str,
        rows_or_path: Row | StrPath | Iterable[Row] | Iterable[StrPath],
        **options: Any,
    ) -> Predictions:
        """Takes a row or a file, or several. `options` are the fields of `ReadOptions`."""
        path, reading = version_route(ref, "predict"), checked(ReadOptions, **options)
        single = isinstance(rows_or_path, Mapping | str | os.PathLike)
        given: list[Any] = [rows_or_path] if single else list(rows_or_path)  # type: ignore[arg-type]
        if given and all(isinstance(item, str | os.PathLike) for item in given):
            return self._api.upload(path, Predictions, given, reading)
        return self._api.call("POST", path, Predictions, checked(Rows, rows=given, options=reading))

    def evaluate(self, ref: str, *paths: StrPath, **options: Any) -> Evaluation:
        reading = checked(ReadOptions, **options)
        return self._api.upload(version_route(ref, "evaluate"), Evaluation, paths, reading)

    # Erasures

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
            erasure = self.erasure(erasure.id, _WATCHFUL_SECONDS if watch else _PATIENT_SECONDS)
        if erasure.status == "failed":
            raise ErasureFailed(erasure)
        return erasure

    # Jobs

    def jobs(self) -> Iterator[Job]:
        return self._api.items("GET", route("jobs"), Page[Job])

    def job(self, id: int, wait: float = 0) -> Job:
        return self._api.call("GET", route("jobs", id), Job, wait=wait or None)

    def cancel(self, id: int) -> Job:
        return self._api.call("POST", route("jobs", id, "cancel"), Job)

    def wait(self, job: Job | int, watch: Callable[[Job], None] | None = None) -> Job:
        """The job once it is done. `watch` sees it a few times a second until then."""
        job = self.job(job) if isinstance(job, int) else job
        while not job.finished:
            if watch:
                watch(job)
            job = self.job(job.id, _WATCHFUL_SECONDS if watch else _PATIENT_SECONDS)
        if job.status != "done":
            raise JobFailed(job)
        return job

    def result(
        self, job: Job | int, kind: type[Shape], watch: Callable[[Job], None] | None = None
    ) -> Shape:
        """Waits for what a job gives: `Built` or `Verification`."""
        done = self.wait(job, watch)
        if not isinstance(done.result, kind):
            raise AppleError(f"Job {done.id} ({done.kind}) gave no {kind.__name__}.")
        return done.result

    # Tokens

    def create_token(self, name: str, role: Role) -> IssuedToken:
        body = checked(NewToken, name=name, role=role)
        return self._api.call("POST", route("tokens"), IssuedToken, body)

    def tokens(self) -> Iterator[Token]:
        return self._api.items("GET", route("tokens"), Page[Token])

    def revoke_token(self, name: str) -> Token:
        return self._api.call("DELETE", route("tokens", name), Token)


def _several(texts: Texts) -> Iterable[str]:
    """A bare string is one item: taken letter by letter, "17" would forget subjects 1 and 7."""
    return (texts,) if isinstance(texts, str) else texts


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
        sources=_several(sources),
        subjects=_several(subjects),
        records=_several(records),
        dry_run=dry_run,
    )
