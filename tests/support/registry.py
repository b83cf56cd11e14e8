"""A real registry with one dataset of visits, and its twin."""

import random
import shutil
import sqlite3
import ssl
import time
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from apple.proof.envelopes import verify_receipt
from apple_clients import Client
from apple_server.serving import embedded
from tests.support import patients
from tests.support.head_start import new_home

SMALL = {"shards": 3, "slices": 3, "epochs": 2, "hidden": (32,), "batch_size": 32}
ROW = {"age": 61, "ward": "A", "day": "2025-02-03"}
PLAIN_HTTP = {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
"""Or httpx reads every public authority's certificate, for each request."""


class Registry(Client):
    def __init__(self, server, scratch):
        super().__init__(server.url, server.token)
        self.home, self.server = server.home, server
        self._folders = (Path(scratch) / f"files-{number}" for number in count())

    def add_visits(self, rows, schema=None, dataset="visits", **options):
        files = patients.files(next(self._folders), rows)
        return self.add(dataset, *files, schema=schema or patients.schema(), **options)

    def fit(self, rows, model="risk", **recipe):
        self.add_visits(rows)
        return self.train(model, "visits", **SMALL | recipe)

    def execute(self, statement):
        with closing(sqlite3.connect(self.home / "registry.db", 60)) as database, database:
            return database.execute(statement).fetchall()

    def http(self, method, path, token=None, headers=(), **request):
        headers = {"Authorization": f"Bearer {token or self.server.token}", **dict(headers)}
        url = f"{self.server.url}/v1{path}"
        return httpx.request(method, url, headers=headers, timeout=60, **PLAIN_HTTP, **request)


@contextmanager
def fresh_registry(crew, secret_of=None):
    """The twin of a noisy model shares the secret of its registry."""
    with TemporaryDirectory() as folder:
        home = new_home(Path(folder) / "home")
        if secret_of:
            (home / "keys").mkdir()
            shutil.copy(secret_of.home / "keys" / "secret", home / "keys")
        with embedded(home, crew) as server, Registry(server, folder) as registry:
            yield registry


def twin_weights(crew, rows, recipe, schema=None, device="auto"):
    """Of a new registry, with secrets of its own, that gets the rows in another order."""
    rows, schema = random.Random(1).sample(rows, len(rows)), schema or patients.schema()
    with fresh_registry(crew) as twin:
        twin.create_dataset("visits", schema)
        for source in sorted({row.source for row in rows}, reverse=True):
            twin.add_visits([row for row in rows if row.source == source], schema)
        twin.train("twin", device=device, **recipe)
        return twin.weights("twin")


def receipt_of(registry, erasure):
    return verify_receipt(registry.receipt(erasure), registry.receipt_key().public_key).receipt


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.01)
    return found
