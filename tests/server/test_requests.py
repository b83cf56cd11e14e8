"""A request's life, and that what it took out stays out."""

from datetime import UTC, datetime, timedelta

import pytest

from apple.api.erasures import Request
from apple_clients import ApiError, Client
from apple_server.serving import embedded
from tests.support import patients, residue
from tests.support.patients import without
from tests.support.registry import SMALL, Registry, eventually, receipt_of


@pytest.mark.parametrize(
    ("received", "deadline"),
    [("2025-01-31", "2025-02-28"), ("2024-12-15T23:30:00-02:00", "2025-01-16")],
)
def test_the_deadline_is_a_month_after_it_was_received(registry, rows, received, deadline):
    registry.add_visits(rows[:5])
    late = registry.forget("visits", subjects=[rows[0].patient], received_at=received)
    assert (late.deadline.date().isoformat(), late.overdue) == (deadline, True)


def test_requests_are_found_by_state_and_by_reference(registry, no_training, rows):
    registry.fit(rows)
    registry.forget("visits", subjects=["patient-17"], reference="DSR-1")
    with no_training():
        soon = datetime.now(UTC) + timedelta(seconds=1)
        terms = {"received_at": datetime.now(UTC) - timedelta(days=1), "deadline": soon}
        waiting = registry.forget("visits", subjects=["patient-18"], wait=False, **terms)
        eventually(lambda: registry.erasure(waiting.id).overdue)
        assert [e.id for e in registry.erasures(open=True)] == [waiting.id]
        assert [e.id for e in registry.erasures(overdue=True)] == [waiting.id]
    assert registry.wait_for_erasure(waiting).overdue
    assert [e.id for e in registry.erasures(overdue=True)] == [waiting.id]
    (first,) = registry.erasures(reference="DSR-1")
    assert (first.id, first.overdue, list(registry.erasures(open=True))) == (1, False, [])


@pytest.mark.parametrize(
    ("words", "requests"),
    [
        ("reference is kept", [{"subjects": ["p-17"], "reference": "p-17"}]),
        ("reference is kept", [{"subjects": ["p-17"], "reference": "DSR_P-17/march"}]),
        ("reference is kept", [{"subjects": ["a@b.org"], "reference": "from <a@b.org>"}]),
        ("reference is kept", [{"records": ["north/v9"], "reference": "T v9"}]),
        ("reference is kept", [{"sources": ["s"], "reference": "T-007"}, {"subjects": ["007"]}]),
        ("in the future", [{"subjects": ["7"], "received_at": "2999-01-01"}]),
        ("before it was received", [{"subjects": ["7"], "deadline": "2020-01-01"}]),
        (
            "before it was received",
            [{"subjects": ["7"], "received_at": "2020-02-01", "deadline": "2020-01-31"}],
        ),
    ],
)
def test_terms_that_keep_an_id_or_cannot_be_true_are_refused(registry, words, requests):
    bodies = {"/forget/list": {"requests": requests}}
    if len(requests) == 1:
        bodies |= dict.fromkeys(("/forget", "/retire"), requests[0])
    for path, body in bodies.items():
        answer = registry.http("POST", path, json=body | {"all_datasets": True})
        assert (answer.status_code, words in answer.json()["detail"]) == (422, True)
    assert not list(registry.erasures())


def test_a_reference_may_share_digits_with_an_id_and_a_clock_may_be_a_little_fast():
    soon = datetime.now(UTC) + timedelta(minutes=1)
    assert Request(subjects=["7", "17"], reference="DSR-170", received_at=soon).received_at == soon


def test_a_list_is_a_request_for_each_person_and_one_retraining(registry, twin, rows):
    registry.fit(rows)
    people = ["patient-17", "patient-18", "patient-25", "nobody"]
    alone = [registry.forget("visits", subjects=[one], dry_run=True) for one in people]
    requests = [{"subjects": [one], "reference": f"DSR-{n}"} for n, one in enumerate(people)]
    filed = registry.forget_list("visits", requests)
    assert [(e.reference, e.status) for e in filed] == [
        *((f"DSR-{n}", "done") for n in range(3)),
        ("DSR-3", "no_match"),
    ]
    own = {"records", "stages_destroyed"}
    assert [e.model_dump(include=own) for e in filed] == [e.model_dump(include=own) for e in alone]
    assert [version.version for version in registry.versions("risk")] == [2, 1]
    assert registry.weights("risk") == twin(without(rows, *people))


def test_requests_that_wait_are_served_by_one_retraining(registry, no_training, rows):
    registry.fit(rows)
    with no_training():
        filed = [registry.forget("visits", subjects=[r.patient], wait=False) for r in rows[:3]]
    done = [registry.wait_for_erasure(erasure) for erasure in filed]
    assert {(e.jobs[0], e.revoked[0].successor) for e in done} == {(done[0].jobs[0], 2)}


@pytest.mark.parametrize(
    "selection",
    [
        {"subjects": ["patient-17"]},
        {"sources": ["north"]},
        {"records": ["visit-0"]},
        {"records": ["south/visit-0"]},
    ],
)
def test_what_was_forgotten_stays_out_until_an_admin_lifts_it(registry, rows, selection):
    registry.add_visits(rows)
    gone = registry.forget("visits", **selection).records
    again = registry.add_visits(rows)
    assert (again.records, again.left_out) == (0, gone)
    assert "forgotten" in again.notes[-1]
    assert registry.lift("visits", **selection).lifted == 1
    assert registry.add_visits(rows).records == gone > 0


def test_a_record_with_no_id_stays_out_under_another_files_name(registry, rows):
    schema = patients.schema(ids=False)
    registry.add_visits(rows, schema)
    registry.forget("visits", records=[next(registry.records("visits")).key])
    assert registry.add_visits(rows, schema, source="renamed").left_out == 1


def test_an_id_that_matched_nothing_keeps_late_data_out_of_every_dataset(registry, rows):
    registry.add_visits(rows[:1])
    assert registry.forget(all_datasets=True, subjects=["late-Zq7"]).status == "no_match"
    late = [rows[0], rows[1].but(patient="late-Zq7")]
    assert registry.add_visits(late, dataset="new").left_out == 1
    assert not residue.places_of("late-Zq7", registry.home)
    assert dict(registry.lift("new", subjects=["late-Zq7"])) == {"lifted": 0, "standing": 1}


def test_a_tombstone_of_one_dataset_leaves_the_others_alone(registry, rows):
    registry.add_visits(rows)
    registry.forget("visits", subjects=["patient-17"])
    assert registry.add_visits(rows, dataset="other").records == len(rows)


def test_a_source_is_forgotten_when_it_expires(registry, twin, rows):
    registry.fit(rows)
    registry.change_source("visits", "south", expires_at="2999-01-01")
    registry.change_source("visits", "north", expires_at=datetime.now(UTC))
    (erasure,) = eventually(lambda: list(registry.erasures()))
    assert registry.wait_for_erasure(erasure).reason == "expire"
    assert registry.weights("risk") == twin([row for row in rows if row.source != "north"])
    assert registry.add_visits(rows).records == 0


def test_a_source_that_expired_while_nothing_ran_is_never_served(crew, tmp_path, rows):
    with embedded(tmp_path / "home", crew) as server, Registry(server, tmp_path) as registry:
        registry.add_visits(rows[:60], source="kept")
        registry.add_visits(rows[60:], source="licensed", expires_at="2999-01-01")
        registry.train("risk", **SMALL)
    registry.execute("UPDATE source SET expires_at = '2020-01-01' WHERE expires_at IS NOT NULL")
    with embedded(tmp_path / "home", crew) as server, Registry(server, tmp_path) as registry:
        assert registry.version("risk").records == 60


def test_a_subject_cannot_be_looked_for_where_there_are_none(registry, tmp_path):
    (tmp_path / "plain.csv").write_text("a,kind\n1,x\n2,y\n")
    registry.add("plain", tmp_path / "plain.csv", target="kind")
    with pytest.raises(ApiError, match="no subject column"):
        registry.forget("plain", subjects=["1"])


def test_a_damaged_block_holds_up_no_other_destruction(registry, twin, rows):
    registry.fit(rows)
    [(blob,)] = registry.execute("SELECT blob_id FROM block ORDER BY id LIMIT 1")
    blobs = residue.blobs_of(registry.home)
    whole = blobs.stored(blob)
    blobs.delete(blob)
    blobs.put(blob, whole[:-1])
    erasure = registry.forget("visits", subjects=["patient-17"], wait=False)
    assert "Put it back" in registry.erasure(erasure.id, wait=60).error
    assert {stage.state for stage in registry.version("risk:1").stages} == {"clean", "destroyed"}
    assert registry.weights("risk") == twin(without(rows, "patient-17"))
    blobs.delete(blob)
    blobs.put(blob, whole)
    registry.forget("visits", subjects=["patient-18"])
    assert registry.erasure(erasure.id).status == "done"
    assert not residue.places_of("patient-17", registry.home)


def test_a_dataset_that_cannot_be_searched_for_a_subject_is_named(registry, rows, tmp_path):
    registry.add_visits(rows[:5])
    (tmp_path / "plain.csv").write_text("a,kind\n1,x\n2,y\n")
    registry.add("plain", tmp_path / "plain.csv", target="kind")
    person = {"subjects": [rows[0].patient]}
    assert registry.forget(all_datasets=True, dry_run=True, **person).unsearched == ["plain"]
    assert registry.forget("visits", dry_run=True, **person).unsearched == []
    filed = registry.forget_list(all_datasets=True, requests=[person, {"sources": ["other"]}])
    assert [erasure.unsearched for erasure in filed] == [["plain"], []]

    registry.add("later", tmp_path / "plain.csv", target="kind")
    receipt = receipt_of(registry, 1)
    assert registry.erasure(1).unsearched == receipt.unsearched == ["plain"]
    assert "Not searched, for lack of a subject column: plain." in receipt.summary
    pages = [registry.receipt(erasure.id, html=True).decode() for erasure in filed]
    assert [("all datasets" in page, "<dt>Not searched" in page) for page in pages] == [
        (False, True),
        (True, False),
    ]


def test_an_upload_sets_the_expiry_of_a_new_source_alone(registry, rows):
    registry.add_visits(rows[:1], source="kept")
    registry.add_visits(rows[1:2], source="leased", expires_at="2998-01-01")
    for source, expiry, words in [
        ("kept", "2998-01-01", "has no expiry.*An eraser"),
        ("leased", "2999-01-01", "expires 2998-01-01.*An eraser"),
        ("new", "2020-01-01", "has passed"),
    ]:
        for options in ({}, {"dry_run": True}):
            with pytest.raises(ApiError, match=words):
                registry.add_visits(rows[:2], source=source, expires_at=expiry, **options)
    registry.add_visits(rows[2:3], source="leased", expires_at="2998-01-01")
    registry.add_visits(rows[3:4], source="leased")
    assert [(s.name, s.records, s.expires_at) for s in registry.sources("visits")] == [
        ("kept", 1, None),
        ("leased", 3, datetime(2998, 1, 1, tzinfo=UTC)),
    ]


def test_a_request_is_seen_only_by_who_is_cleared_for_all_that_it_searched(registry, rows):
    registry.add_visits(rows[:2], label="secret")
    registry.add_visits(rows[2:4], dataset="open", label="public")
    registry.forget("visits", subjects="nobody")
    registry.forget(all_datasets=True, subjects="nobody")
    registry.forget(all_datasets=True, records=rows[2].visit)
    registry.forget("open", subjects="nobody")
    token = registry.create_token("junior", "reader", ["public"]).token
    statuses = [registry.http("GET", f"/forget/{n}", token).status_code for n in (1, 2, 3, 4)]
    assert statuses == [403, 403, 403, 200]
    with Client(registry.server.url, token) as junior:
        assert [erasure.id for erasure in junior.erasures()] == [4]
