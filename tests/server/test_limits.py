"""The limits as a client meets them, and the SDK's answer to being slowed down."""

import gzip
import http.client
import json
import os
import threading
import time
from email.utils import formatdate
from itertools import repeat
from pathlib import Path

import httpx
import pytest
from starlette.datastructures import Address

from apple.limits import Limits, variable
from apple_clients import ApiError, connection
from apple_clients.pacing import retry_after
from apple_server.caller import OWNER
from apple_server.errors import RateLimitError
from apple_server.web import rates
from tests.support import patients
from tests.support.registry import ROW, SMALL, Registry

JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "multipart/form-data; boundary=cut"}
FILE_PART = b'--cut\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\n'
SOURCES, PREDICT = "/datasets/visits/sources", "/models/risk/versions/1/predict"


def assert_refused(answer, limit):
    assert (answer.status_code, answer.json()["type"]) == (413, "urn:apple:limit")
    assert variable(limit) in answer.json()["detail"]


@pytest.mark.parametrize(
    ("path", "headers", "limit"),
    [
        (SOURCES, FORM, "upload_bytes"),
        (SOURCES, FORM | {"Idempotency-Key": "k"}, "upload_bytes"),
        ("/forget", JSON, "body_bytes"),
        ("/forget", FORM, "body_bytes"),
        (PREDICT, JSON, "body_bytes"),
    ],
)
def test_a_body_that_never_ends_is_refused(registry, set_limits, path, headers, limit):
    def endless():
        yield FILE_PART
        yield from repeat(b" " * 10_000)

    set_limits(upload_bytes="1 MiB", body_bytes="100 KiB")
    assert_refused(registry.http("POST", path, headers=headers, content=endless()), limit)
    assert not list(registry.home.glob("uploads/*"))


def test_a_stated_length_is_refused_before_the_body_comes(server):
    headers = FORM | {"Authorization": f"Bearer {server.token}", "Content-Length": 17 << 30}
    asking = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    asking.request("POST", f"/v1{SOURCES}", headers=headers)
    answer = asking.getresponse()
    assert answer.status == 413
    assert "16 GiB" in json.load(answer)["detail"]
    asking.close()


def test_the_sdk_does_not_send_what_the_stated_limit_refuses(registry, tmp_path, monkeypatch):
    with (tmp_path / "large.csv").open("wb") as sparse:
        sparse.truncate(Limits().upload_bytes + 1)
    monkeypatch.setattr("apple_clients.files.Upload.read", lambda *_: pytest.fail("it was sent"))
    with pytest.raises(ApiError, match="APPLE_MAX_UPLOAD_BYTES") as refusal:
        registry.add("visits", tmp_path / "large.csv")
    assert refusal.value.status == 413


def test_an_upload_is_held_to_its_own_limits(registry, set_limits, rows, tmp_path):
    content = patients.write(tmp_path / "a.csv", rows).read_bytes()
    upload = {
        "files": [("files", (name, gzip.compress(content))) for name in "ab"],
        "data": {"options": '{"target": "outcome"}'},
    }
    for limit, most in {"unpacked_bytes": 5000, "upload_files": 1, "options_bytes": 20}.items():
        set_limits(**{limit: most})
        assert_refused(registry.http("POST", SOURCES, **upload), limit)
        set_limits(**{limit: ""})
    assert not list(registry.datasets())

    set_limits(body_bytes=100)
    keyed = {"Idempotency-Key": "k"}
    answers = [registry.http("POST", SOURCES, headers=keyed, **upload) for _ in range(2)]
    assert [answer.json()["records"] for answer in answers] == [2 * len(rows)] * 2


def test_nesting_is_refused_wherever_json_is_read(registry):
    deep = "[" * 100_000
    for path in ("/forget", PREDICT):
        assert_refused(registry.http("POST", path, headers=JSON, content=deep), "json_depth")
    for form in (
        {"files": {"f": ("a", "a")}, "data": {"options": deep}},
        {"files": {"f": ("a.json", deep)}, "data": {"options": '{"target": "y"}'}},
    ):
        assert_refused(registry.http("POST", SOURCES, **form), "json_depth")


def test_a_recipe_is_refused_before_it_is_a_job(registry, set_limits):
    registry.create_dataset("visits", patients.schema())
    with pytest.raises(ApiError, match=r"about 16,\S+ weights.*APPLE_MAX_MODEL_WEIGHTS"):
        registry.train("risk", hidden=[16_384] * 16)
    set_limits(recipe_bytes=1000)
    with pytest.raises(ApiError, match="APPLE_MAX_RECIPE_BYTES"):
        registry.train("risk", own_shards=list(map(str, range(50))))
    assert not [*registry.jobs(), *registry.models()]


def test_a_lower_limit_strands_nothing_that_is_stored(registry, set_limits, rows, twin):
    expected = twin(patients.without(rows, "patient-17"))
    registry.fit(rows)
    set_limits(model_weights=1, recipe_bytes=1)
    with pytest.raises(ApiError, match="APPLE_MAX_MODEL_WEIGHTS"):
        registry.train("risk", shards=SMALL["shards"] + 1)
    assert registry.predict("risk", ROW).predictions
    set_limits(columns=2)
    with pytest.raises(ApiError, match="APPLE_MAX_COLUMNS"):
        registry.create_dataset("other", patients.schema())
    registry.forget("visits", subjects=["patient-17"])
    registry.train("risk")
    assert registry.weights("risk") == expected


def test_a_share_of_requests_comes_back_with_time_and_is_each_senders_own():
    now = [0.0]
    counted = rates.Rates(Limits(requests_per_second=4, bad_tokens_per_second=2), lambda: now[0])

    def let_in(caller, host="a"):
        for passed in range(1000):
            try:
                counted.count(caller, Address(host, passed))
            except RateLimitError:
                return passed
        return None

    assert [let_in(None), let_in(None, "b"), let_in(OWNER), let_in(OWNER, "b")] == [20, 20, 40, 0]
    now[0] += 1
    assert let_in(OWNER) == 4
    now[0] += 3600
    assert let_in(OWNER) == 40


@pytest.fixture
def slowed(open_server, set_limits, monkeypatch, tmp_path):
    """A registry whose owner has just used up a share of one request a second."""
    monkeypatch.setattr(rates, "BURST_SECONDS", 1.001)
    set_limits(requests_per_second=1)
    with Registry(open_server(), tmp_path) as registry:
        while (answer := registry.http("GET", "/datasets")).is_success:
            pass
        assert (answer.status_code, answer.headers["retry-after"]) == (429, "1")
        yield registry


def test_the_sdk_waits_and_sends_an_upload_again_whole(slowed, rows):
    assert slowed.add_visits(rows).records == len(rows)


def test_the_sdk_gives_up_in_the_end_and_never_reads_a_pipe_twice(slowed, monkeypatch, tmp_path):
    monkeypatch.setattr(rates, "BURST_SECONDS", 0)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["a,y\n1,2\n"], daemon=True).start()
    with pytest.raises(ApiError, match="APPLE_MAX_REQUESTS_PER_SECOND"):
        slowed.add("visits", pipe)
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 0.5)
    with pytest.raises(ApiError, match="too many requests"):
        slowed.dataset("visits")


def test_retry_after_is_seconds_or_a_date():
    def pause(value, status=429):
        return retry_after(httpx.Response(status, headers={"Retry-After": value}))

    assert 8 <= pause("8") <= 10
    assert 1000 < pause(formatdate(time.time() + 2000, usegmt=True)) <= 2500
    assert 1 <= pause("soon") <= 1.25
    assert pause("8", 503) is None


def test_the_manual_states_each_limit_with_its_default():
    manual = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    for limit in Limits.model_fields:
        assert f"| `{variable(limit)}` | {Limits().spelt(limit)} |" in manual
