"""Webhooks, against a receiver on loopback."""

import hmac
import json
import threading
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from openlineage.client import event_v2 as spec
from openlineage.client.facet_v2 import lifecycle_state_change_dataset as lifecycle
from openlineage.client.facet_v2 import tags_dataset as tags
from openlineage.client.serde import Serde
from sqlmodel import select

from apple.api.events import NewWebhook
from apple_clients.cli import main
from apple_server.audit.log import record
from apple_server.events import delivery, posting, service
from apple_server.events.delivery import deliver_events, pause_after
from apple_server.events.signing import signed_headers
from apple_server.events.tables import Delivery, Webhook
from apple_server.settings import load_settings
from apple_server.storage.store import Store
from apple_server.storage.tables import now
from tests.support import patients
from tests.support.registry import eventually, fresh_registry
from tests.support.residue import places_of

BEARER = "token-of-the-catalog"


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Answers with `statuses`, and then with 204. /silent answers once it is `released`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received, self.statuses, self.released = [], [], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def at(self, path):
        return [one for one in self.received if one.path == path]

    def versions(self, path):
        return [one.json["data"]["version"] for one in self.at(path)]

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append(Received(self.path, dict(self.headers), body))
        if self.path == "/silent":
            self.server.released.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with closing(Receiver()) as started:
        yield started


@pytest.fixture(scope="module")
def story(crew):
    """A training, then a forget that takes out a class and so raises an alert."""
    rows = [
        row.but(source="left-behind" if row.outcome == "stay" else "north")
        for row in patients.visits(80)
    ]
    held_out = [row.but(source="held-out") for row in patients.visits(40, seed=1, first=100)]
    with closing(Receiver()) as receiver, fresh_registry(crew) as registry:
        plain = registry.add_webhook("plain", f"{receiver.url}/plain")
        lineage = {"format": "openlineage", "namespace": "ward", "bearer": BEARER}
        registry.add_webhook("lineage", f"{receiver.url}/lineage", **lineage)
        registry.add_webhook("alerts", f"{receiver.url}/alerts", events=["version.alert"])
        registry.add_visits(held_out, evaluation=True)
        registry.fit(rows, shards=1, slices=1, epochs=60)
        registry.forget("visits", sources=["left-behind"])
        eventually(lambda: not any(webhook.waiting for webhook in registry.webhooks()))
        yield registry, receiver, plain.secret


def test_events_arrive_in_order_and_hold_names_and_numbers_alone(story):
    registry, receiver, _ = story
    (erasure,) = registry.erasures()
    erase = erasure.jobs[0]
    train = next(job.id for job in registry.jobs() if job.kind == "train")
    names = {"dataset": "visits", "model": "risk"}
    assert [(one.json["type"], one.json["data"]) for one in receiver.at("/plain")] == [
        ("version.published", names | {"version": 1, "job": train}),
        ("version.revoked", names | {"version": 1, "aliases": ["latest"]}),
        ("version.published", names | {"version": 2, "predecessor": 1, "job": erase}),
        ("version.alert", names | {"version": 2, "predecessor": 1, "margin": 0.02}),
        ("erasure.done", {"dataset": "visits", "job": erase, "erasures": [erasure.id]}),
    ]
    assert [one.json["type"] for one in receiver.at("/alerts")] == ["version.alert"]
    assert not any(b"left-behind" in one.body for one in receiver.received)


def test_the_secret_checks_every_message_and_is_stored_nowhere(story):
    registry, receiver, secret = story
    key = b64decode(secret.removeprefix("whsec_"))
    for one in receiver.at("/plain"):
        signed = "{webhook-id}.{webhook-timestamp}.".format_map(one.headers).encode() + one.body
        signature = b64encode(hmac.digest(key, signed, "sha256")).decode()
        assert one.headers["webhook-signature"] == f"v1,{signature}"
    assert len({one.headers["webhook-id"] for one in receiver.at("/plain")}) == 5
    assert {one.headers["Authorization"] for one in receiver.at("/lineage")} == {f"Bearer {BEARER}"}

    for hidden in (secret.removeprefix("whsec_"), BEARER):
        assert not places_of(hidden, registry.home)
        assert hidden not in registry.http("GET", "/webhooks").text
    assert not any(key in path.read_bytes() for path in registry.home.glob("registry.db*"))


def test_signatures_match_the_example_of_standard_webhooks():
    key, body = b64decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"), b'{"test": 2432232314}'
    headers = signed_headers(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, body)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def rebuilt(event):
    """By the classes that OpenLineage generates from its specification."""
    own = {"producer": event["producer"]}

    def dataset(kind, sent):
        facets = {}
        if facet := sent["facets"].get("lifecycleStateChange"):
            change = lifecycle.LifecycleStateChange(facet["lifecycleStateChange"])
            facets["lifecycleStateChange"] = lifecycle.LifecycleStateChangeDatasetFacet(
                change, **own
            )
        if facet := sent["facets"].get("tags"):
            fields = [tags.TagsDatasetFacetFields(**tag) for tag in facet["tags"]]
            facets["tags"] = tags.TagsDatasetFacet(fields, **own)
        return kind(sent["namespace"], sent["name"], facets=facets)

    if "dataset" in event:
        static = dataset(spec.StaticDataset, event["dataset"])
        return spec.DatasetEvent(eventTime=event["eventTime"], dataset=static, **own)
    return spec.RunEvent(
        eventTime=event["eventTime"],
        eventType=spec.RunState(event["eventType"]),
        run=spec.Run(**event["run"]),
        job=spec.Job(**event["job"]),
        inputs=[dataset(spec.InputDataset, sent) for sent in event["inputs"]],
        outputs=[dataset(spec.OutputDataset, sent) for sent in event["outputs"]],
        **own,
    )


def filled(value):
    if isinstance(value, dict):
        return {name: filled(inner) for name, inner in value.items() if inner != {}}
    return list(map(filled, value)) if isinstance(value, list) else value


def test_lineage_events_are_what_the_openlineage_client_would_send(story):
    events = [one.json for one in story[1].at("/lineage")]
    for event in events:
        assert filled(event) == filled(Serde.to_dict(rebuilt(event)))

    starts, ends = ([e for e in events if e.get("eventType") == t] for t in ("START", "COMPLETE"))
    assert [start["run"] for start in starts] == [end["run"] for end in ends]
    assert len({end["run"]["runId"] for end in ends}) == 3
    assert [(end["job"]["name"], end["outputs"][0]["name"]) for end in ends] == [
        ("train/risk", "models/risk:1"),
        ("train/risk", "models/risk:2"),
        ("erase/visits", "datasets/visits"),
    ]
    revoked, alerted = (event["dataset"] for event in events if "dataset" in event)
    assert (revoked["namespace"], revoked["name"]) == ("ward", "models/risk:1")
    assert revoked["facets"]["lifecycleStateChange"]["lifecycleStateChange"] == "DROP"
    assert (alerted["name"], list(alerted["facets"])) == ("models/risk:2", ["tags"])


def test_only_a_plain_http_address_is_taken(story):
    registry, receiver, _ = story
    host = receiver.url.removeprefix("http://")
    for url in (f"ftp://{host}/", host, "http://", f"http://me:word@{host}", f"http://{host}/a b"):
        assert registry.http("POST", "/webhooks", json={"name": "x", "url": url}).status_code == 422
    again = {"name": "plain", "url": receiver.url}
    assert registry.http("POST", "/webhooks", json=again).status_code == 409


def test_the_commands(story, monkeypatch, capsys):
    registry, receiver, _ = story
    monkeypatch.setenv("APPLE_URL", registry.server.url)
    monkeypatch.setenv("APPLE_TOKEN", registry.server.token)

    def webhook(*words, status=0):
        assert main(["webhook", *words]) == status
        return capsys.readouterr().out

    assert webhook("add", "late", receiver.url, "--event", "erasure.done").startswith("whsec_")
    late = json.loads(webhook("list", "--json"))["items"][-1]
    assert (late["name"], late["events"], late["waiting"]) == ("late", ["erasure.done"], 0)
    assert "version.revoked" in webhook("deliveries", "plain")
    assert "Removed" in webhook("remove", "late")
    assert "late" not in webhook("list")
    webhook("remove", "late", status=1)


class Office:
    """A store whose chore has a turn when the test says so, by a clock that the test moves."""

    def __init__(self, home, receiver):
        self.store, self.receiver = Store(load_settings(home)), receiver
        self.ahead = timedelta()

    def add(self, name):
        new = NewWebhook(name=name, url=f"{self.receiver.url}/{name}")
        with self.store.db.write() as session:
            service.add(self.store, session, "admin", new)

    def publish(self, *versions, action="version.published"):
        with self.store.db.write() as session:
            for version in versions:
                record(session, "admin", action, dataset="visits", model="risk", version=version)

    def described(self, name):
        with self.store.db.read() as session:
            return service.describe_webhook(session, service.find_webhook(session, name))

    def rows(self, table):
        with self.store.db.read() as session:
            return session.exec(select(table)).all()


@pytest.fixture
def office(tmp_path, receiver, monkeypatch):
    opened = Office(tmp_path / "home", receiver)
    monkeypatch.setattr(delivery, "now", lambda: now() + opened.ahead)
    monkeypatch.setattr(delivery, "TURN_SECONDS", 60)
    with closing(opened.store.db):
        yield opened


def test_a_refused_event_is_sent_again_later_and_none_overtakes_it(office, receiver, monkeypatch):
    monkeypatch.setattr(delivery, "pause_after", lambda attempts: timedelta(hours=attempts))
    office.add("flaky")
    office.publish(1, 2)
    receiver.statuses = [500, 307]
    for hours, attempts, error in ((0, 1, "500"), (1, 2, "redirect"), (1, 2, "redirect")):
        office.ahead += timedelta(hours=hours)
        deliver_events(office.store)
        assert receiver.versions("/flaky") == [1] * attempts
        assert error in office.described("flaky").error
    assert office.described("flaky").waiting == 2

    office.ahead += timedelta(hours=1)
    deliver_events(office.store)
    assert receiver.versions("/flaky") == [1, 1, 1, 2]
    assert not receiver.at("/elsewhere")
    assert len({one.headers["webhook-id"] for one in receiver.received}) == 2
    assert [(d.attempts, d.delivered) for d in office.rows(Delivery)] == [(3, True), (1, True)]
    assert office.described("flaky").error is None


def test_pauses_double_up_to_ten_minutes():
    assert [pause_after(n).total_seconds() for n in (1, 2, 3, 11, 10_000)] == [1, 2, 4, 600, 600]


def test_a_silent_address_holds_up_neither_the_others_nor_the_turn(office, receiver, monkeypatch):
    monkeypatch.setattr(delivery, "TURN_SECONDS", 0.05)
    monkeypatch.setattr(posting, "TIMEOUT_SECONDS", 120)
    office.add("silent")
    office.add("prompt")
    office.publish(1, 2)
    eventually(lambda: deliver_events(office.store) or not office.described("prompt").waiting)
    assert receiver.versions("/prompt") == [1, 2]
    assert eventually(lambda: receiver.versions("/silent")) == [1]

    # To every other process, that attempt looks like one whose process was killed.
    office.ahead += delivery.BARRED
    deliver_events(office.store)
    eventually(lambda: receiver.versions("/silent") == [1, 1])
    receiver.released.set()
    eventually(lambda: deliver_events(office.store) or not office.described("silent").waiting)
    assert receiver.versions("/silent") == [1, 1, 2]


def test_an_address_that_never_answers_times_out(office, monkeypatch):
    monkeypatch.setattr(posting, "TIMEOUT_SECONDS", 0.1)
    office.add("silent")
    office.publish(1)
    deliver_events(office.store)
    assert office.rows(Delivery)[0].error
    assert office.described("silent").waiting == 1


def test_stores_that_share_a_folder_send_each_event_once(office, receiver):
    office.add("shared")
    office.publish(*range(1, 7))
    other = Office(office.store.home, receiver).store
    with closing(other.db), ThreadPoolExecutor(4) as threads:
        list(threads.map(deliver_events, [office.store, other] * 2))
    assert receiver.versions("/shared") == [1, 2, 3, 4, 5, 6]


def test_the_cursor_passes_entries_of_other_kinds_and_loses_no_event(office, receiver, monkeypatch):
    monkeypatch.setattr(delivery, "SKIP_AFTER", 3)
    office.add("quiet")
    office.publish(1, 1, 1, action="version.downloaded")
    deliver_events(office.store)
    assert office.rows(Webhook)[0].cursor == 4
    office.publish(2)
    office.publish(2, 2, 2, action="version.downloaded")
    deliver_events(office.store)
    assert receiver.versions("/quiet") == [2]
