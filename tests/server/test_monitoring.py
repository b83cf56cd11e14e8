"""Metrics, and a log into which nothing that a user sent can get."""

import json
import socket
import sqlite3
from contextlib import closing

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from apple_clients import ApiError
from tests.support.registry import ROW, Registry
from tests.support.serving import served

PLANTED = "zebra"


def scrape(server):
    text = httpx.get(f"{server.url}/metrics", trust_env=False).text
    assert PLANTED not in text.lower()
    samples = (one for family in text_string_to_metric_families(text) for one in family.samples)
    return {(one.name, *sorted(one.labels.values())): one.value for one in samples}


def test_each_process_counts_its_own_requests_and_all_agree_on_the_registry(
    registry, open_server, rows, no_training
):
    other = open_server(registry.home)
    registry.fit([row.but(source=PLANTED) for row in rows], model=PLANTED)
    for _ in range(3):
        registry.predict(PLANTED, ROW)
    with no_training():
        late = {"received_at": "2020-01-01", "deadline": "2020-02-01", "wait": False}
        erasure = registry.forget("visits", subjects=["patient-17"], **late)
        own, others = scrape(registry.server), scrape(other)
    predict = "/v1/models/{model}/versions/{version}/predict"
    assert own["apple_http_requests_total", predict, "200", "POST"] == 3
    assert own["apple_http_request_duration_seconds_count", predict, "POST"] == 3
    assert own["apple_http_requests_in_progress",] == 1
    assert not any(predict in series for series in others)
    for metrics in (own, others):
        assert metrics["apple_jobs", "done", "train"] == 1
        assert metrics["apple_erasures_open",] == metrics["apple_erasures_overdue",] == 1
        assert 0 < metrics["apple_erasure_oldest_seconds",] < 600

    registry.wait_for_erasure(erasure)
    ended = scrape(other)
    assert (ended["apple_erasures_open",], ended["apple_jobs", "done", "erase"]) == (0, 1)


def test_no_request_can_make_up_a_series(server):
    with httpx.Client(base_url=server.url, trust_env=False) as http:

        def series_after(methods, word):
            for method in methods:
                for path in (f"/{word}/{word}", f"/v1/{word}", f"/v1/models/{word}?{word}=1"):
                    http.request(method, path)
            scrape(server)
            return scrape(server).keys()

        assert series_after(["GET", "PURGE"], "a") == series_after(["GET", "MKCOL"], PLANTED)


# Faults that quote what they were given, as those of libraries do, in the server and its workers.
FAULTS = """
import logging, threading, warnings
from apple.data import reading
from apple.data.tables import records

def fault(text):
    warnings.warn(text)
    logging.getLogger("library").error(f"Cannot use {text}")
    logging.getLogger("library").error("Cannot use %d", text)
    thread = threading.Thread(target=int, args=[text])
    thread.start()
    thread.join()
    try:
        float(text)
    except ValueError as error:
        raise KeyError(text) from error

def refuse_totals(cells, _):
    if cells.places.file.endswith("fault"):
        fault(str(cells.values))

records.refuse_totals = refuse_totals
reading.read_objects = lambda rows, *_: fault(str(rows))
"""


@pytest.mark.long
def test_nothing_that_a_user_sent_gets_into_the_log(tmp_path, rows):
    (tmp_path / "sitecustomize.py").write_text(FAULTS)
    rows = [
        row.but(
            source=PLANTED, visit=PLANTED + row.visit, patient=PLANTED + row.patient, ward=PLANTED
        )
        for row in rows
    ]
    settings = {"APPLE_LOG_LEVEL": "info", "PYTHONPATH": str(tmp_path)}
    with served(tmp_path, **settings) as server, Registry(server, tmp_path) as registry:
        registry.add_visits(rows, dataset=PLANTED)
        registry.train(PLANTED, arch="trees", shards=1, rounds=1)
        registry.forget(PLANTED, subjects=[rows[0].patient], reference=PLANTED)
        registry.http("GET", f"/{PLANTED}?{PLANTED}={PLANTED}", headers={"User-Agent": PLANTED})
        registry.http("GET", f"/forget?reference={PLANTED}", token=PLANTED)
        send_raw(server, f"{PLANTED} {PLANTED}\r\n\r\n")
        with closing(sqlite3.connect(server.home / "registry.db", 60)) as database:
            database.execute("ALTER TABLE webhook RENAME COLUMN name TO gone")
        assert registry.http("DELETE", f"/webhooks/{PLANTED}").status_code == 500
        for refused in (
            lambda: registry.add_visits([rows[0].but(age=PLANTED)], dataset=PLANTED),
            lambda: registry.add_visits([rows[1].but(source="fault")], dataset=PLANTED),
            lambda: registry.predict(PLANTED, ROW | {"ward": PLANTED}),
        ):
            with pytest.raises(ApiError):
                refused()

    written = (tmp_path / "log").read_text()
    assert PLANTED not in written
    assert server.token not in written
    lines = [json.loads(line) for line in written.splitlines()]
    answers = {(line["route"], line["status"]): line for line in lines if "route" in line}
    assert {("/v1/forget", 202), ("/v1/forget", 401), ("other", 404)} <= answers.keys()
    error, cause = answers["/v1/models/{model}/versions/{version}/predict", 500]["errors"]
    assert (error["type"], cause["type"]) == ("KeyError", "ValueError")
    assert error["stack"][-1] == "sitecustomize:16 fault"
    stored = answers["/v1/webhooks/{name}", 500]["errors"]
    assert stored[1]["sqlite_errorname"] == "SQLITE_ERROR"
    spoke = {(line["logger"], line["process"]) for line in lines}
    for logger in ("library", "py.warnings", "apple_server.monitoring.logs"):
        assert sum(name == logger for name, _ in spoke) == 2, "the server and a worker"
    assert "A task failed." in [line["message"] for line in lines]


def send_raw(server, text):
    address = httpx.URL(server.url)
    with socket.create_connection((address.host, address.port)) as connection:
        connection.sendall(text.encode())
        assert b" 400 " in connection.recv(100)
