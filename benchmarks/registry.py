"""The registry's frequent reads beside MLflow's server, and how soon a forget is accepted.

Usage: python -m benchmarks.registry DATA_FOLDER MLFLOW

MLFLOW is the `mlflow` executable of another environment, which should have uvloop and httptools.
MLflow is filled through its API. APPLE trains one version, and the server's own `publish` then
registers the same 20 stages again for each of the others.
"""

import os
import random
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import httpx

from apple.api.catalog import VersionChange
from apple_clients import Client
from apple_server.caller import OWNER
from apple_server.catalog.notes import change_version
from apple_server.graph.stages import stages_of
from apple_server.models.aliases import point
from apple_server.models.publishing import publish
from apple_server.models.service import find_model
from apple_server.models.versions import find_version, recipe_and_schema
from apple_server.settings import load_settings
from apple_server.storage.store import Store
from apple_server.storage.tables import Job
from benchmarks.public_data import ADULT_COLUMNS
from benchmarks.service import serving

VERSIONS, ALIASED, PAGE = 2000, 1000, 100
WARM_UP, ROUNDS, FORGETS = 20, 200, 20
DESCRIPTION, TAGS = "The weekly training.", {"team": "risk"}

OURS, THEIRS = "/v1/models/model", "/api/2.0/mlflow"
THEIR_ALIAS = f"{THEIRS}/registered-models/alias?name=model&alias=live"
READS = {
    "Fetch a version": (
        f"{OURS}/versions/{{number}}",
        f"{THEIRS}/model-versions/get?name=model&version={{number}}",
    ),
    "Resolve an alias": (f"{OURS}/aliases/live", THEIR_ALIAS),
    "Fetch a version by its alias": (f"{OURS}/versions/live", THEIR_ALIAS),
    f"List {PAGE} of {VERSIONS:,} versions": (
        f"{OURS}/versions?limit={PAGE}",
        f"{THEIRS}/model-versions/search?filter=name%3D'model'&max_results={PAGE}"
        "&order_by=version_number%20DESC",
    ),
}


def connect(url: str, token: str | None = None) -> httpx.Client:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60)


def milliseconds(request: Callable[..., httpx.Response], path: str, **options: object) -> float:
    """Until the whole answer has arrived."""
    started = time.perf_counter()
    answer = request(path, **options)
    elapsed = time.perf_counter() - started
    answer.raise_for_status()
    return 1000 * elapsed


@contextmanager
def mlflow_server(executable: Path, folder: Path) -> Iterator[httpx.Client]:
    """Set up for one client: one worker, no access log, no background jobs, SQLite in WAL mode."""
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [executable, "server", "--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    line += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    line += ["--uvicorn-opts", "--no-access-log"]
    settings = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with (
        subprocess.Popen(
            line, cwd=folder, env=os.environ | settings, stdout=sys.stderr, process_group=0
        ) as process,
        connect(f"http://127.0.0.1:{port}") as http,
    ):
        try:
            while not answers(http):
                if process.poll() is not None:
                    sys.exit(f"{executable} ended before it served anything.")
                time.sleep(0.5)
            yield http
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def answers(http: httpx.Client) -> bool:
    try:
        return http.get("/health").is_success
    except httpx.TransportError:
        return False


def fill_mlflow(http: httpx.Client) -> None:
    def post(path: str, **body: object) -> httpx.Response:
        return http.post(f"{THEIRS}/{path}", json=body).raise_for_status()

    run = post("runs/create", experiment_id="0").json()["run"]["info"]
    version = {
        "source": f"{run['artifact_uri']}/model",
        "run_id": run["run_id"],
        "description": DESCRIPTION,
        "tags": [{"key": name, "value": value} for name, value in TAGS.items()],
    }
    post("registered-models/create", name="model")
    for _ in range(VERSIONS):
        post("model-versions/create", name="model", **version)
    post("registered-models/alias", name="model", alias="live", version=str(ALIASED))


def fill_apple(client: Client, home: Path, data: Path) -> None:
    columns = ADULT_COLUMNS.split(",")
    client.add("adult", data / "adult/adult.data.gz", columns=columns, target="income")
    client.train("model", device="cpu")
    client.change_version("model", description=DESCRIPTION, tags=TAGS)
    store, note = Store(load_settings(home)), VersionChange(description=DESCRIPTION, tags=TAGS)
    with closing(store.db), store.db.write() as session:
        model = find_model(session, "model")
        first = find_version(session, model, "1")
        stages, (recipe, _) = stages_of(session, first.id), recipe_and_schema(session, first)
        build = SimpleNamespace(stages=stages, recipe=recipe, device=first.device)
        job = session.get_one(Job, stages[0].job_id)
        for _ in range(VERSIONS - 1):
            version = publish(session, job, model.id, build)
            change_version(session, OWNER, model, version, note)
        point(session, OWNER.name, "latest", version)
    client.alias(f"model:{ALIASED}", "live")


def compare_reads(data: Path, executable: Path) -> None:
    with (
        TemporaryDirectory() as home,
        TemporaryDirectory() as folder,
        serving(Path(home), workers="2") as service,
        Client(service.url, service.token) as client,
        connect(service.url, client.create_token("reader", "reader").token) as ours,
        mlflow_server(executable, Path(folder)) as theirs,
    ):
        fill_apple(client, service.home, data)
        fill_mlflow(theirs)
        release, draw = theirs.get("/version").text, random.Random(0)
        times: dict[str, tuple[list[float], list[float]]] = {name: ([], []) for name in READS}
        # In turns and in changing order, so that a machine whose speed drifts favours neither.
        for _ in range(WARM_UP + ROUNDS):
            for name, paths in READS.items():
                number = draw.randint(1, VERSIONS)
                for side in draw.sample((0, 1), 2):
                    path = paths[side].format(number=number)
                    times[name][side].append(milliseconds((ours, theirs)[side].get, path))

    print(f"| Median of {ROUNDS} (95th percentile) | APPLE | MLflow {release} | Faster |")
    print("| --- | --- | --- | --- |")
    for name, both in times.items():
        own, peer = (side[WARM_UP:] for side in both)
        print(f"| {name} | {spread(own)} | {spread(peer)} | {median(peer) / median(own):.1f}x |")


def spread(times: list[float]) -> str:
    return f"{median(times):.1f} ms ({quantiles(times, n=20)[-1]:.1f})"


def time_acceptance(data: Path) -> None:
    with (
        TemporaryDirectory() as home,
        serving(Path(home), workers="2") as service,
        Client(service.url, service.token) as client,
        connect(service.url, service.token) as http,
    ):
        roles = {"id_column": "encounter_id", "subject_column": "patient_nbr"}
        file = data / "diabetes-130/diabetic_data.csv.gz"
        records = client.add("diabetes", file, target="readmitted", **roles).records
        client.train("model", device="cpu", shards=20, slices=5)
        patients = sorted({record.subject for record in client.records("diabetes")})
        times = []
        for patient in random.Random(0).sample(patients, FORGETS):
            selection = {"dataset": "diabetes", "subjects": [patient]}
            times.append(milliseconds(http.post, "/v1/forget", json=selection))
            client.wait_for_erasure(next(client.erasures()))

    print(f"\n| {records:,} records, 20 x 5 stages | Median of {FORGETS} | Slowest |")
    print("| --- | --- | --- |")
    print(f"| Accept a forget of one subject | {median(times):.1f} ms | {max(times):.1f} ms |")


if __name__ == "__main__":
    compare_reads(Path(sys.argv[1]), Path(sys.argv[2]).absolute())
    time_acceptance(Path(sys.argv[1]))
