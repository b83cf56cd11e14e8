"""32 clients that ask for one prediction after another, at rest and while patients are forgotten.

Usage: python -m benchmarks.load DATA [--records N]

It exits with 1 if any request fails. A request counts as during a forget if the two overlap.
"""

import argparse
import http.client
import json
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import numpy as np

from apple_clients import Client
from benchmarks import visits
from benchmarks.service import Service, serving

CLIENTS, FORGETS = 32, 5
WARM_UP_SECONDS, REST_SECONDS = 1, 3
MODELS = {"`ridge`": {}, "`mlp`, 20 shards": {"arch": "mlp", "shards": 20}}

Span = tuple[float, float]


@dataclass(frozen=True)
class Answer:
    span: Span
    error: str | None


def ask_until(done: threading.Event, service: Service, path: str, body: bytes) -> list[Answer]:
    """With the standard library's client, which retries nothing and takes little CPU."""
    headers = {"Authorization": f"Bearer {service.token}", "Content-Type": "application/json"}
    answers = []
    with closing(http.client.HTTPConnection(urlsplit(service.url).netloc, timeout=60)) as line:
        while not done.is_set():
            started = time.perf_counter()
            try:
                line.request("POST", path, body, headers)
                response = line.getresponse()
                text = response.read().decode()
                error = None if response.status == 200 else f"{response.status}: {text}"
            except (OSError, http.client.HTTPException) as fault:
                error = repr(fault)
                line.close()
            answers.append(Answer((started, time.perf_counter()), error))
    return answers


@contextmanager
def asking(service: Service, model: str, row: dict[str, str]) -> Iterator[list[Answer]]:
    """The list is filled when the clients have stopped."""
    done, answers = threading.Event(), []
    request = f"/v1/models/{model}/versions/latest/predict", json.dumps({"rows": [row]}).encode()
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(ask_until, done, service, *request) for _ in range(CLIENTS)]
        try:
            yield answers
        finally:
            done.set()
    answers += (answer for client in clients for answer in client.result())


def span_of(work: Callable[..., object], *arguments: object, **options: object) -> Span:
    started = time.perf_counter()
    work(*arguments, **options)
    return started, time.perf_counter()


def report(name: str, answers: list[Answer], spans: list[Span]) -> None:
    own = [a for a in answers if any(a.span[0] < end and start < a.span[1] for start, end in spans)]
    times = [1000 * (answer.span[1] - answer.span[0]) for answer in own]
    seconds = sum(end - start for start, end in spans)
    cells = (
        f"{seconds / len(spans):.2f}",
        f"{len(own):,}",
        str(sum(answer.error is not None for answer in own)),
        *(f"{time:,.0f} ms" for time in np.percentile(times, [50, 99])),
    )
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds diabetes-130/")
    parser.add_argument("--records", type=int, default=100_000)
    asked, errors = parser.parse_args(), set()
    print(f"| {CLIENTS} clients, {asked.records:,} records | Seconds | Requests | Errors ", end="")
    print("| p50 | p99 |\n" + "| --- " * 6 + "|")
    with (
        TemporaryDirectory() as folder,
        serving(Path(folder) / "home", workers="2") as service,
        Client(service.url, service.token) as client,
    ):
        file = visits.write_visits(asked.data, Path(folder) / "visits.csv", asked.records)
        patients = visits.patients(asked.data, asked.records, FORGETS)
        # A dataset for each model, or each forget would have to build both again.
        for number, (name, recipe) in enumerate(MODELS.items()):
            dataset = model = f"visits-{number}"
            client.add(dataset, file, types=visits.CODES, **visits.ROLES)
            client.train(model, dataset, "cpu", **recipe)
            with asking(service, model, visits.first_row(asked.data)) as answers:
                time.sleep(WARM_UP_SECONDS)
                rest = span_of(time.sleep, REST_SECONDS)
                forgets = []
                for patient in patients:
                    time.sleep(REST_SECONDS)  # so that no request overlaps two of these
                    forgets.append(span_of(client.forget, dataset, subjects=[patient]))
            assert client.version(model).version == 1 + FORGETS
            report(f"{name}, at rest", answers, [rest])
            report(f"{name}, during a forget", answers, forgets)
            errors |= {answer.error for answer in answers if answer.error}
    if errors:
        sys.exit("\n".join(errors))


if __name__ == "__main__":
    main()
