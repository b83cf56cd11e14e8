"""A request's life, and that what it took out stays out."""

from datetime import UTC, datetime, timedelta

import pytest

from apple_clients import ApiError
from apple_server.serving import embedded
from tests.support import patients, residue
from tests.support.patients import without
from tests.support.registry import SMALL, Registry, eventually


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
        waiting = registry.forget("visits", subjects=["patient-18"], deadline=soon, wait=False)
        eventually(lambda: registry.erasure(waiting.id).overdue)
        assert [e.id for e in registry.erasures(open=True)] == [waiting.id]
        assert [e.id for e in registry.erasures(overdue=True)] == [waiting.id]
    assert registry.wait_for_erasure(waiting).overdue
    assert [e.id for e in registry.erasures(overdue=True)] == [waiting.id]
    (first,) = registry.erasures(reference="DSR-1")
    assert (first.id, first.overdue, list(registry.erasures(open=True))) == (1, False, [])


def test_a_reference_cannot_keep_the_forgotten_id(registry, rows):
    registry.add_visits(rows)
    with pytest.raises(ApiError, match="reference is kept"):
        registry.forget("visits", subjects=["patient-17"], reference="patient-17")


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
    path = next(registry.home.glob(f"blobs/*/{blob}"))
    whole = path.read_bytes()
    path.write_bytes(whole[:-1])
    erasure = registry.forget("visits", subjects=["patient-17"], wait=False)
    assert "Put it back" in registry.erasure(erasure.id, wait=60).error
    assert {stage.state for stage in registry.version("risk:1").stages} == {"clean", "destroyed"}
    assert registry.weights("risk") == twin(without(rows, "patient-17"))
    path.write_bytes(whole)
    registry.forget("visits", subjects=["patient-18"])
    assert registry.erasure(erasure.id).status == "done"
    assert not residue.places_of("patient-17", registry.home)
