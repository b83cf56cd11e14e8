import shutil
from datetime import date

import pytest

from apple_clients import ApiError
from tests.support import patients, residue
from tests.support.patients import without
from tests.support.registry import ROW, SMALL, Registry, eventually

PLANTED, PERSON = "planted-Zq7", "person-8c1f"


@pytest.fixture
def marked(rows):
    return [*rows, rows[0].but(visit="visit-planted", patient=PERSON, ward=PLANTED, age=1e7)]


def test_a_second_forget_does_not_bring_back_the_first(registry, twin, rows):
    registry.fit(rows)
    before = registry.weights("risk")
    registry.forget("visits", subjects=["patient-17"])
    registry.forget("visits", subjects=["patient-18"])
    assert before != registry.weights("risk") == twin(without(rows, "patient-17", "patient-18"))


def test_only_the_stages_that_saw_the_data_are_trained_again(registry, rows):
    registry.fit(rows)
    erasure = registry.forget("visits", subjects=["patient-17"])
    old, new = registry.version("risk:1").stages, registry.version("risk:2").stages
    gone = [stage for stage in old if stage.state == "destroyed"]
    assert len({stage.shard for stage in gone}) == 1
    assert [stage.slice for stage in gone] == list(range(gone[0].slice, SMALL["slices"]))
    assert {s.id for s in old} - {s.id for s in new} == {stage.id for stage in gone}
    assert (erasure.stages_trained, erasure.stages_total) == (len(gone), 9)


def test_forgetting_a_source_with_its_own_shard_trains_nothing(registry, twin, rows):
    registry.fit(rows, shards="each")
    erasure = registry.forget("visits", sources=["north"])
    assert (erasure.stages_trained, erasure.stages_destroyed) == (0, 3)
    assert registry.weights("risk") == twin([r for r in rows if r.source != "north"], shards="each")


@pytest.mark.parametrize("ids", [True, False])
def test_forgetting_the_first_of_two_duplicates_leaves_the_other(registry, twin, rows, ids):
    schema, rows[0] = patients.schema(ids), rows[0].but(patient="twice")
    registry.add_visits([*rows, rows[0].but(visit="again")], schema)
    registry.train("risk", place_by="record", **SMALL)
    first, _ = registry.records("visits", subject="twice")
    assert registry.forget("visits", records=[first.key]).records == 1
    left = [*rows[1:], rows[0].but(visit="again")]
    assert registry.weights("risk") == twin(left, schema, place_by="record")


def test_nothing_of_a_forgotten_subject_is_left_even_in_a_snapshot(registry, marked, tmp_path):
    registry.fit(marked[60:], model="old")
    registry.fit(marked, model="old", seed=1)
    registry.train("other", shards=2, arch="linear")
    registry.predict("other", ROW | {"ward": PLANTED, "patient": PERSON})
    stages = {s.id: s for ref in ("old:1", "old:2", "other") for s in registry.version(ref).stages}
    snapshot = shutil.copytree(registry.home / "blobs", tmp_path / "snapshot")
    assert all(residue.places_of(text, registry.home) for text in (PLANTED, PERSON))

    selection = {"dataset": "visits", "subjects": [PERSON, "unknown-5d2e"]}
    accepted = registry.http("POST", "/forget", json=selection, headers={"Idempotency-Key": PERSON})
    registry.wait_for_erasure(accepted.json()["id"])

    after = [s for ref in ("old:1", "old:2", "other:1") for s in registry.version(ref).stages]
    tainted = {stages[stage.id].digest for stage in after if stage.state != "clean"}
    assert len(tainted) >= 3
    for blobs in (snapshot, None):
        readable = residue.checkpoint_digests(residue.open_blobs(registry.home, blobs))
        assert readable
        assert not readable & tainted
        for text in (PLANTED, PERSON, "visit-planted", "unknown-5d2e", *tainted):
            assert not residue.places_of(text, registry.home, blobs)


def test_the_only_checkpoints_left_are_the_twins(registry, open_server, tmp_path, marked):
    registry.fit(marked)
    registry.forget("visits", subjects=[PERSON])
    with Registry(open_server(), tmp_path / "twin") as twin:
        twin.fit(without(marked, PERSON))
    ours, theirs = (residue.open_blobs(side.home) for side in (registry, twin))
    assert residue.checkpoint_digests(ours) == residue.checkpoint_digests(theirs)
    assert len(list((registry.home / "blobs").glob("*/*"))) == len(ours) == len(theirs)


def test_the_names_of_forgotten_sources_leave_the_free_pages_and_the_log(registry, tmp_path):
    names = [f"{'gone' if n % 2 else 'kept'}-source-{n * 7919 % 1500}" for n in range(1500)]
    table = tmp_path / "all.csv"
    table.write_text(
        "site,x,y\n" + "".join(f"{s},{n},{'ab'[n % 3 > 0]}\n" for n, s in enumerate(names))
    )
    registry.add("sites", table, target="y", source_column="site")
    assert registry.forget("sites", sources=names[1::2]).records == 750
    assert residue.places_of("kept-source", registry.home)
    assert not residue.places_of("gone-source", registry.home)


def test_a_successor_has_no_data_that_was_added_since(registry, twin, rows):
    registry.fit(rows[:80])
    registry.alias("risk", "live")
    registry.fit(rows)
    erasure = registry.forget("visits", subjects=[rows[0].patient])
    assert [(r.version, r.aliases, r.successor) for r in erasure.revoked] == [
        (1, ["live"], 3),
        (2, ["latest"], 4),
    ]
    assert registry.weights("risk@live") == twin(without(rows[:80], rows[0].patient))


def test_a_revoked_version_answers_410_and_names_its_successor(registry, rows):
    registry.fit(rows)
    registry.forget("visits", subjects=["patient-17"])
    registry.forget("visits", subjects=["patient-18"])
    for ask in (registry.weights, registry.verify, lambda ref: registry.predict(ref, ROW)):
        with pytest.raises(ApiError) as refusal:
            ask("risk:1")
        assert (refusal.value.status, refusal.value.problem.successor) == (410, 3)
    with pytest.raises(ApiError, match="revoked"):
        registry.alias("risk:1", "live")
    assert registry.version("risk:1").digest is None


def test_an_id_that_matches_nothing_is_never_reported_as_erased(registry, rows):
    registry.fit(rows)
    nothing = registry.forget("visits", subjects=["nobody"], sources=["nowhere"])
    assert (nothing.status, nothing.records, nothing.revoked) == ("no_match", 0, [])
    assert {(miss.kind, miss.id) for miss in nothing.unmatched} == {
        ("subject", "nobody"),
        ("source", "nowhere"),
    }
    some = registry.forget("visits", subjects=["patient-17", "patient-017"])
    assert [miss.id for miss in some.unmatched] == ["patient-017"]
    assert [(m.position, m.id) for m in registry.erasure(some.id).unmatched] == [(1, None)]


def test_ids_are_text_however_they_are_encoded(registry, rows):
    people = ["007", "7", "NA", "Zoe\u0308"]
    registry.add_visits([row.but(patient=name) for row, name in zip(rows, people, strict=False)])
    assert registry.forget("visits", subjects=["007", "NA", " Zoe\u0308"]).records == 3
    assert [record.subject for record in registry.records("visits")] == ["7"]


def test_an_id_that_two_sources_use_is_not_guessed_at(registry, rows):
    registry.add_visits([rows[0].but(source="a"), rows[1].but(source="b", visit=rows[0].visit)])
    registry.add_visits([rows[2].but(source="c", visit=rows[0].visit)], dataset="other")
    with pytest.raises(ApiError, match=r"a/visit-0, b/visit-0\."):
        registry.forget("visits", records=["visit-0"])
    assert registry.forget("visits", records=["b/visit-0"]).records == 1
    assert [record.key for record in registry.records("visits", record="a/visit-0")] == [
        "a/visit-0"
    ]
    with pytest.raises(ApiError, match="a/visit-0, c/visit-0"):
        registry.forget(all_datasets=True, records=["visit-0"])


def test_one_request_reaches_every_model_of_every_dataset(registry, twin, rows):
    registry.fit(rows)
    registry.add_visits(rows[:60], dataset="archive")
    registry.train("past", "archive", **SMALL)
    erasure = registry.forget(all_datasets=True, subjects=[rows[0].patient])
    assert erasure.datasets == ["archive", "visits"]
    assert registry.weights("risk") == twin(without(rows, rows[0].patient))
    assert registry.weights("past") == twin(without(rows[:60], rows[0].patient))


def test_thousands_are_forgotten_at_once(registry, twin):
    many = patients.visits(24_000)
    leaving = {f"patient-{number}" for number in range(10_000)}
    registry.fit(many, epochs=1)
    erasure = registry.forget("visits", subjects=leaving)
    staying = [row for row in many if row.patient not in leaving]
    assert erasure.records == len(many) - len(staying)
    assert registry.weights("risk") == twin(staying, epochs=1)


def test_a_dry_run_changes_nothing_and_warns_of_a_source_in_every_shard(registry, rows):
    registry.fit(rows)
    before = registry.weights("risk")
    plan = registry.forget("visits", sources=["north"], dry_run=True)
    assert (plan.status, plan.id, plan.stages_trained) == ("planned", None, 9)
    assert "Every shard of risk:1" in plan.notes[0]
    assert registry.weights("risk") == before
    assert (registry.dataset("visits").records, list(registry.erasures())) == (len(rows), [])


def test_a_forget_flags_a_class_that_it_empties(registry, rows):
    registry.fit(rows)
    erasure = registry.forget("visits", records=[r.visit for r in rows if r.outcome == "stay"])
    assert [note.split('"')[1] for note in erasure.notes] == ["stay"]


def test_forgetting_a_whole_period_closes_the_gap(registry, twin, rows):
    monthly = {"slice_by": {"column": "day", "unit": "month"}}
    registry.fit(rows, **monthly)
    registry.forget("visits", records=[row.visit for row in rows if row.day < date(2025, 2, 1)])
    later = [row for row in rows if row.day >= date(2025, 2, 1)]
    assert registry.weights("risk") == twin(later, **monthly)


def test_from_acceptance_on_only_clean_stages_answer(registry, no_training, marked):
    registry.fit(marked)
    tainted = registry.predict("risk", ROW)
    with no_training():
        erasure = registry.forget("visits", subjects=[PERSON], wait=False)
        meanwhile = registry.predict("risk", ROW)
        with pytest.raises(ApiError) as refusal:
            registry.weights("risk")
        assert not list(registry.records("visits", subject=PERSON))
        # Destruction does not wait for the retraining.
        eventually(lambda: all(s.state != "tainted" for s in registry.version("risk").stages))
        assert registry.erasure(erasure.id).status == "running"
    assert (refusal.value.status, refusal.value.problem.job) == (410, erasure.jobs[0])
    assert meanwhile.degraded
    assert meanwhile.predictions != tainted.predictions
    registry.wait_for_erasure(erasure)
    assert not registry.predict("risk", ROW).degraded


def test_a_model_with_nothing_clean_answers_503_and_names_the_job(
    monkeypatch, open_server, tmp_path, no_training, rows
):
    monkeypatch.setenv("APPLE_HOLD_SECONDS", "0.2")
    with Registry(open_server(), tmp_path) as registry:
        registry.fit(rows, shards=1, slices=1)
        with no_training():
            erasure = registry.forget("visits", subjects=["patient-17"], wait=False)
            with pytest.raises(ApiError) as refusal:
                registry.predict("risk", ROW)
    assert (refusal.value.status, refusal.value.problem.job) == (503, erasure.jobs[0])


def test_a_model_that_lost_everything_says_so(registry, rows):
    registry.fit(rows)
    assert registry.forget("visits", sources=patients.SOURCES).stages_total == 0
    with pytest.raises(ApiError, match="holds no records"):
        registry.predict("risk", ROW)
    assert not residue.open_blobs(registry.home)


def test_a_forget_that_arrives_during_training_wins(registry, twin, marked):
    registry.add_visits(marked)
    slow = SMALL | {"shards": 6, "epochs": 10_000, "batch_size": 16}
    job = registry.start_training("risk", **slow)
    eventually(lambda: registry.job(job.id).stages_done)
    erasure = registry.forget("visits", subjects=[PERSON])
    registry.wait(job)
    assert not erasure.revoked, "the training ended too soon to be overtaken"
    assert [version.status for version in registry.versions("risk")] == ["ready"]
    assert registry.weights("risk") == twin(without(marked, PERSON), **slow)
    assert not residue.places_of(PLANTED, registry.home)


def test_an_upload_under_way_cannot_bring_a_subject_back(registry, marked, tmp_path):
    registry.add_visits(marked[:10])
    content = patients.write(tmp_path / "late", marked[10:]).read_bytes()

    def slowly():
        yield b'--b\r\nContent-Disposition: form-data; name="files"; filename="late"\r\n\r\n'
        yield content
        eventually(lambda: list((registry.home / "uploads").iterdir()))
        registry.forget("visits", subjects=[PERSON])
        yield b"\r\n--b--\r\n"

    form = {"Content-Type": "multipart/form-data; boundary=b"}
    added = registry.http("POST", "/datasets/visits/sources", content=slowly(), headers=form).json()
    assert (added["records"], added["left_out"]) == (len(marked) - 11, 1)
    assert not residue.places_of(PLANTED, registry.home)
