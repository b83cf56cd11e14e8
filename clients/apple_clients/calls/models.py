"""Models and their versions."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from apple.api.base import Device, Page
from apple.api.jobs import Built, Job, Verification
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
from apple.api.samples import Sampled, Sampling
from apple.data.options import ReadOptions
from apple_clients.calls.base import Row
from apple_clients.calls.jobs import JobCalls
from apple_clients.errors import checked
from apple_clients.files import StrPath, written_whole
from apple_clients.routes import Ref, route, version_route


class ModelCalls(JobCalls):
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
        *,
        leave_out_sites: bool = False,
        **recipe: Any,
    ) -> Job:
        """`recipe` takes the fields of `RecipeChoices`. The first training creates the model."""
        manner = {"device": device, "rebuild": rebuild, "leave_out_sites": leave_out_sites}
        body = checked(Training, dataset=dataset, recipe=recipe, **manner)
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

    def versions(self, model: str) -> Iterator[Version]:
        return self._api.items("GET", route("models", model, "versions"), Page[Version])

    def version(self, ref: str) -> VersionDetail:
        return self._api.call("GET", version_route(ref), VersionDetail)

    def alias(
        self, ref: str, name: str, *, protected: bool | None = None, reason: str | None = None
    ) -> Alias:
        """Only an admin may change a `protected` one. `reason` goes into the alias's history."""
        target = Ref.parse(ref)
        body = checked(AliasTarget, version=target.version, protected=protected, reason=reason)
        return self._api.call("PUT", route("models", target.model, "aliases", name), Alias, body)

    def resolve_alias(self, model: str, name: str) -> Alias:
        return self._api.call("GET", route("models", model, "aliases", name), Alias)

    def remove_alias(self, model: str, name: str, *, reason: str | None = None) -> Alias:
        path = route("models", model, "aliases", name)
        return self._api.call("DELETE", path, Alias, reason=reason)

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
        *,
        wait: float | None = None,
        **options: Any,
    ) -> Predictions:
        """Takes a row or a file, or several. `options` are the fields of `ReadOptions`.

        During a forget it waits up to `wait` seconds for the successor, and is not degraded then.
        """
        path, reading = version_route(ref, "predict"), checked(ReadOptions, **options)
        single = isinstance(rows_or_path, Mapping | str | os.PathLike)
        given: list[Any] = [rows_or_path] if single else list(rows_or_path)  # type: ignore[arg-type]
        if given and all(isinstance(item, str | os.PathLike) for item in given):
            return self._api.upload(path, Predictions, given, reading, wait=wait)
        rows = checked(Rows, rows=given, options=reading)
        return self._api.call("POST", path, Predictions, rows, wait=wait)

    def sample(self, ref: str, prompt: str = "", **options: Any) -> Sampled:
        """From a model of documents. `options` are the fields of `Sampling`."""
        body = checked(Sampling, prompt=prompt, **options)
        return self._api.call("POST", version_route(ref, "sample"), Sampled, body)

    def scores(self, ref: str) -> Evaluation:
        """How a version does on its dataset's evaluation set."""
        return self._api.call("GET", version_route(ref, "scores"), Evaluation)

    def evaluate(self, ref: str, *paths: StrPath, **options: Any) -> Evaluation:
        reading = checked(ReadOptions, **options)
        return self._api.upload(version_route(ref, "evaluate"), Evaluation, paths, reading)
