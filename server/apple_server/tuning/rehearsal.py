"""A registry of made-up records in a folder of its own, served as any other is."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from sqlmodel import col, select

from apple.api.erasures import Selection
from apple_server.backups.opening import open_store
from apple_server.erasures.reports import dry_run
from apple_server.erasures.selection import datasets_in, resolve
from apple_server.errors import ConflictError, UnavailableError
from apple_server.settings import load_settings
from apple_server.storage.store import Store
from apple_server.storage.tables import Stage, Version, now
from apple_server.tuning.foresight import Foresight
from apple_server.tuning.made_up import FILES
from apple_server.tuning.workload import Workload
from apple_server.web.dependencies import Embedding
from apple_server.workers.crew import Crew


@dataclass(frozen=True)
class Forget:
    work: Workload
    """As its dry run saw it."""
    seconds: float
    published: float | None = None
    """The seconds until its successor was there."""


class Rehearsal:
    def __init__(self, http: httpx.Client, store: Store, crew: Crew) -> None:
        self._http, self._store, self._crew = http, store, crew
        self._keys: dict[str, Iterator[str]] = {}

    def add(self, name: str, kind: str, rows: int) -> None:
        file_name, make, options = FILES[kind]
        file, path = (file_name, make(rows)), f"datasets/{name}"
        self._call("POST", f"{path}/sources", files={"files": file}, data={"options": options})
        keys = [record["key"] for record in self._pages(f"{path}/records")]
        self._keys[name] = iter(np.random.default_rng(0).permutation(keys).tolist())

    def train(
        self, name: str, device: str, rebuild: bool = False, model: str = "", **recipe: object
    ) -> None:
        order = {"dataset": name, "device": device, "recipe": recipe, "rebuild": rebuild}
        self._await("jobs", self._call("POST", f"models/{model or name}/train", json=order))

    def forget(self, name: str, records: int) -> Forget:
        selection = Selection(dataset=name, records=tuple(islice(self._keys[name], records)))
        foresight = Foresight.of(self._store, self._crew)
        with self._store.db.read() as session:
            datasets = datasets_in(session, selection)
            (matches,) = resolve(session, self._store.pseudonyms, datasets, [selection])
            dry_run(session, matches, "forget", foresight=foresight)
        body, sent, started = selection.model_dump(mode="json"), now(), time.perf_counter()
        self._await("forget", erasure := self._call("POST", "forget", json=body))
        seconds = time.perf_counter() - started
        # Or it would be issued in the midst of the next one.
        self._call("GET", f"forget/{erasure['id']}/receipt")
        with self._store.db.read() as session:
            newest = session.exec(select(Version).order_by(col(Version.id).desc()).limit(1)).one()
        published = min(max((newest.created_at - sent).total_seconds(), 0), seconds)
        return Forget(foresight.workloads[0], seconds, published)

    def last_stages(self, count: int) -> list[Stage]:
        """In the order of their making."""
        with self._store.db.read() as session:
            return [*session.exec(select(Stage).order_by(col(Stage.id).desc()).limit(count))][::-1]

    def _await(self, listing: str, begun: Any) -> None:
        while begun["status"] in ("queued", "running"):
            begun = self._call("GET", f"{listing}/{begun['id']}", params={"wait": 30})
        if begun["status"] != "done":
            raise _failure(begun["error"])

    def _pages(self, path: str) -> Iterator[Any]:
        query = {"limit": 1000}
        while True:
            page = self._call("GET", path, params=query)
            yield from page["items"]
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]

    def _call(self, method: str, path: str, **request: Any) -> Any:
        try:
            answer = self._http.request(method, f"/v1/{path}", **request)
        except httpx.TransportError as error:
            raise ConflictError(
                f"Forgets are rehearsed at {self._http.base_url}, which this process cannot reach "
                f"({error}). Nothing was kept. Let it connect to itself, or tune the other parts."
            ) from None
        if not answer.is_success:
            raise _failure(answer.json()["detail"])
        return answer.json()


@contextmanager
def rehearsing(embedded: Embedding, folder: Path, crew: Crew) -> Iterator[Rehearsal]:
    shutil.rmtree(folder, ignore_errors=True)  # what a crash has left
    try:
        with (
            embedded(folder, crew) as endpoint,
            open_store(load_settings(folder)) as store,
            httpx.Client(base_url=endpoint.url, timeout=None, trust_env=False) as http,
        ):
            http.headers["Authorization"] = f"Bearer {endpoint.token}"
            yield Rehearsal(http, store, crew)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _failure(cause: str) -> UnavailableError:
    return UnavailableError(f"A rehearsal on made-up records failed, so nothing was kept: {cause}")
