"""Students: a forget from their teachers or from their pool reaches them."""

from functools import partial

import pytest

from apple_clients.errors import ApiError, JobFailed
from apple_kernels.settings import COMPILED, KernelSettings
from apple_server.students import course
from tests.support import patients
from tests.support.backups import PASSPHRASE, quick_backups
from tests.support.registry import ROW, SMALL, Registry, eventually, fresh_registry, receipt_of
from tests.support.residue import checkpoint_digests, open_blobs, places_of

TEACHERS = {"slices": 1, "min_steps": 20}
LITTLE = {"hidden": (8,), "epochs": 2, "min_steps": 0}
WAYS = {
    "distillation": LITTLE | {"temperature": 3},
    "pate": LITTLE | {"answers": 20, "threshold": 1, "threshold_noise": 2, "answer_noise": 2},
}
STUDENT = "risk-student"


@pytest.fixture
def pool():
    visits = patients.visits(60, seed=1, first=500)
    return [row.but(patient=f"pooled-{row.patient}") for row in visits]


def teach(registry, rows, pool, way="distillation"):
    registry.fit(rows, **TEACHERS)
    registry.add_visits(pool, dataset="pool")
    (student,) = registry.distill("risk", "pool", **WAYS[way])
    return student


def twin_student(crew, registry, rows, pool, way="distillation"):
    with fresh_registry(crew, secret_of=registry if way == "pate" else None) as twin:
        teach(twin, rows[::-1], pool[::-1], way)
        return twin.weights(STUDENT)


def taught(registry):
    """The digests of the labels and the students that stand."""
    own = "SELECT digest FROM stage WHERE kind IN ('labels', 'student') AND digest IS NOT NULL"
    return {digest for (digest,) in registry.execute(own)}


def status_of(call, *arguments):
    with pytest.raises(ApiError) as refusal:
        call(*arguments)
    return refusal.value.status


@pytest.mark.parametrize("way", WAYS)
def test_after_each_forget_a_student_is_its_twins(registry, crew, rows, pool, way):
    pool[0] = pool[0].but(ward="a-telling-ward")
    teach(registry, rows, pool, way)
    registry.add_visits(patients.visits(9, first=900), dataset="pool", source="added-since")
    assert places_of("a-telling-ward", registry.home)

    for number, (dataset, person) in enumerate([("visits", rows[0]), ("pool", pool[0])], 1):
        before = taught(registry)
        assert len(before & checkpoint_digests(open_blobs(registry.home))) == 2
        registry.weights(STUDENT)
        planned = registry.forget(dataset, subjects=[person.patient], dry_run=True)
        erasure = registry.forget(dataset, subjects=[person.patient])

        assert (erasure.status, erasure.stages_trained) == ("done", planned.stages_trained)
        assert (STUDENT, number, number + 1) in [
            (r.model, r.version, r.successor) for r in erasure.revoked
        ]
        assert status_of(registry.weights, f"{STUDENT}:{number}") == 410
        assert not before & (taught(registry) | checkpoint_digests(open_blobs(registry.home)))
        copies = receipt_of(registry, erasure.id).copies
        assert {"labels", "student"} <= {stage.kind for stage in copies.stages}
        assert "pending" not in {stage.outcome for stage in copies.stages}
        assert (STUDENT, number) in [(one.model, one.version) for one in copies.downloads]
        rows, pool = patients.without(rows, person.patient), patients.without(pool, person.patient)
        assert registry.weights(STUDENT) == twin_student(crew, registry, rows, pool, way)

    assert not places_of("a-telling-ward", registry.home)
    assert registry.version("risk").version == 2
    assert registry.verify(STUDENT).stages_matched == 2


@pytest.mark.parametrize("dataset", ["visits", "pool"])
def test_a_student_is_silent_from_the_moment_of_a_forget(
    registry, rows, pool, no_training, dataset
):
    teach(registry, rows, pool)
    person = {"visits": rows, "pool": pool}[dataset][0].patient
    with no_training():
        accepted = registry.http("POST", "/forget", json={"dataset": dataset, "subjects": [person]})
        assert status_of(registry.weights, STUDENT) == 410
        assert registry.version(STUDENT).stages[0].state != "clean"
        assert registry.http("GET", f"/forget/{accepted.json()['id']}/receipt").status_code == 409
        eventually(lambda: not taught(registry))  # destruction waits for no training
    eventually(lambda: all(job.status == "done" for job in registry.jobs()))
    assert registry.predict(STUDENT, [ROW]).version == 2


@pytest.mark.long
def test_a_forget_from_the_pool_overtakes_a_student_that_is_reading_it(
    registry, crew, rows, pool, no_training
):
    pool[0] = pool[0].but(ward="a-telling-ward")
    registry.fit(rows, **TEACHERS)
    registry.add_visits(pool, dataset="pool")
    with no_training():
        (job,) = registry.start_distilling("risk", "pool", **WAYS["distillation"])
        eventually(lambda: registry.job(job.id).stages_to_do)
        assert registry.forget("pool", subjects=[pool[0].patient]).status == "done"
    registry.wait(job)
    assert not places_of("a-telling-ward", registry.home)
    rest = patients.without(pool, pool[0].patient)
    assert registry.weights(STUDENT) == twin_student(crew, registry, rows, rest)


@pytest.mark.long
def test_collecting_garbage_hides_no_student_from_a_forget(registry, crew, rows, pool):
    """Its teachers' version is collected, and no model trains on the pool."""
    teach(registry, rows, pool)
    registry.train("risk", seed=1)
    assert registry.gc(keep_last=1).versions == ["risk:1"]
    assert registry.verify(STUDENT).verified
    registry.gc()
    erasure = registry.forget("pool", subjects=[pool[0].patient])
    assert [one.model for one in erasure.revoked] == [STUDENT]
    registry.gc(keep_last=1)
    registry.forget("visits", subjects=[rows[0].patient])
    rest = patients.without(rows, rows[0].patient), patients.without(pool, pool[0].patient)
    assert registry.weights(STUDENT) == twin_student(crew, registry, *rest)


@pytest.mark.long
def test_one_forget_from_both_datasets_and_a_successor_on_request(registry, crew, rows, pool):
    person = rows[0].patient
    pool[0] = pool[0].but(patient=person)
    teach(registry, rows, pool)
    registry.distill("risk", "pool", **WAYS["distillation"], seed=1)
    erasure = registry.forget(all_datasets=True, subjects=[person])
    listed = [(one.model, one.version) for one in receipt_of(registry, erasure.id).copies.versions]
    assert sorted(listed) == [("risk", 1), (STUDENT, 1), (STUDENT, 2)]
    heir = registry.successor(f"{STUDENT}:1")
    rest = patients.without(rows, person), patients.without(pool, person)
    assert registry.weights(f"{STUDENT}:{heir.version}") == twin_student(crew, registry, *rest)


@pytest.mark.long
def test_a_student_that_loses_its_whole_pool_is_left_empty(registry, rows, pool):
    teach(registry, rows, pool)
    assert registry.forget("pool", sources=list(patients.SOURCES)).status == "done"
    assert (registry.version(STUDENT).records, taught(registry)) == (0, set())
    assert status_of(registry.predict, STUDENT, [ROW]) == 409


@pytest.mark.long
def test_each_clearance_has_a_student_that_knows_nothing_above_it(registry, crew, rows, pool):
    registry.add_visits(rows[:60], label="public")
    registry.add_visits(rows[60:], source="hush", label="secret")
    registry.add_visits(pool, dataset="pool", label="public")
    registry.train("risk", "visits", **SMALL | TEACHERS)
    low, high = registry.distill("risk", "pool", clearances=["public", "secret,public"], **LITTLE)
    assert (low.model, high.model) == (f"{STUDENT}-public", f"{STUDENT}-public-secret")

    for labels, allowed in [
        (["public"], [low]),
        (["secret"], []),
        (["public", "secret"], [low, high]),
    ]:
        token = registry.create_token("-".join(labels), "reader", labels).token
        for student in (low, high):
            for part in ("weights", "teaching"):
                answer = registry.http("GET", f"/models/{student.model}/versions/1/{part}", token)
                assert answer.status_code == (200 if student in allowed else 403)

    before = registry.weights(low.model)
    assert before != registry.weights(high.model)
    erasure = registry.forget("visits", sources=["hush"])
    assert {one.model for one in erasure.revoked} == {"risk", high.model}
    assert registry.weights(high.model) == before


def test_closed_teachers_answer_their_students_alone(registry, rows, pool):
    registry.fit(rows, **TEACHERS)
    registry.add_visits(pool, dataset="pool")
    registry.close_model("risk")
    registry.distill("risk", "pool", **WAYS["pate"])
    assert registry.model("risk").closed
    for call, *more in [(registry.weights,), (registry.predict, [ROW]), (registry.start_export,)]:
        assert status_of(call, "risk", *more) == 403
        call(STUDENT, *more)
    assert not registry.train("copy", "visits", **SMALL | TEACHERS).stages_trained
    assert status_of(registry.weights, "copy") == 403
    assert status_of(registry.audit, "risk") == status_of(registry.impact, "risk") == 403
    registry.open_model("risk")
    assert registry.weights("risk") == registry.weights("copy")

    trainer = registry.create_token("trainer", "trainer").token
    seen = registry.http("GET", f"/models/{STUDENT}/versions/1/teaching", trainer).json()
    told = registry.teaching(STUDENT)
    assert (seen["epsilon"], seen["unsanitised"]) == (told.epsilon, None)
    assert told.unsanitised.data_dependent_epsilon > 0


def test_what_pate_does_not_cover_is_said(registry, rows, pool):
    pool[0] = pool[0].but(patient=rows[0].patient)
    assert "in the pool too: 1." in teach(registry, rows, pool, "pate").notes[0]
    assert registry.ledger("pool").uncovered == [STUDENT]
    with pytest.raises(ApiError, match="would lose its guarantee"):
        registry.distill("risk", "pool", **LITTLE)
    (plain,) = registry.distill("risk", "pool", **LITTLE, way="distillation")
    assert "no formal guarantee" in plain.notes[0]


def test_each_set_of_answers_is_charged_and_a_spent_budget_blocks_no_forget(registry, rows, pool):
    teach(registry, rows, pool, "pate")
    once = registry.ledger("visits")
    assert (once.epsilon, once.uncovered) == (
        pytest.approx(registry.teaching(STUDENT).epsilon),
        ["risk"],
    )
    registry.distill("risk", "pool", "wider", **WAYS["pate"] | {"hidden": (9,)})
    assert registry.ledger("visits").releases == 1
    registry.forget("pool", subjects=[pool[0].patient])
    twice = registry.ledger("visits")
    assert (twice.releases, registry.ledger("pool").releases) == (2, 0)
    assert twice.epsilon > once.epsilon

    registry.set_budget("visits", twice.epsilon + 0.01)
    with pytest.raises(JobFailed, match="budget"):
        registry.distill("risk", "pool", "another", **WAYS["pate"], seed=1)
    for dry_run in (True, False):
        erasure = registry.forget("visits", subjects=[rows[0].patient], dry_run=dry_run)
        assert {one.model for one in erasure.revoked if one.withdrawn} == {STUDENT, "wider"}
    assert (erasure.status, taught(registry)) == ("done", set())
    assert status_of(registry.weights, STUDENT) == 410
    registry.remove_budget("visits")
    assert registry.successor(STUDENT).version == 3
    assert registry.ledger("visits").releases == 3


@pytest.mark.long
def test_a_restore_forgets_from_the_pool_again_and_reopens_no_teacher(
    registry, crew, rows, pool, tmp_path, open_server
):
    teach(registry, rows, pool)
    before, home = taught(registry), tmp_path / "restored"
    with quick_backups(crew):
        registry.backup(tmp_path / "backup", PASSPHRASE)
        registry.close_model("risk")
        registry.forget("pool", subjects=[pool[0].patient])
        journal = registry.home / "journal"
        Registry.restore(tmp_path / "backup", PASSPHRASE, home=home, journal=journal)
    assert not before & checkpoint_digests(open_blobs(home))
    with Registry(open_server(home), tmp_path) as restored:
        assert restored.weights(STUDENT) == registry.weights(STUDENT)
        assert restored.model("risk").closed


def test_lineage_leads_to_a_student_and_mistakes_are_named(registry, rows, pool):
    assert "no formal guarantee" in teach(registry, rows, pool).notes[0]
    assert not registry.distill("risk", "pool", **WAYS["distillation"])[0].new_version
    graph = registry.lineage()
    nodes = {node.id: node for node in graph.nodes}
    (own,) = (edge.start for edge in graph.edges if nodes[edge.end].name == f"{STUDENT}:1")
    feeding = {(nodes[e.start].dataset, nodes[e.start].name) for e in graph.edges if e.end == own}
    assert feeding == {("visits", "risk:1"), *(("pool", name) for name in patients.SOURCES)}
    assert {source.dataset for source in registry.origins(STUDENT).sources} == {"visits", "pool"}
    assert "no formal guarantee" in registry.card(STUDENT).markdown

    narrow = patients.schema().model_copy(
        update={"columns": patients.COLUMNS[:1], "ignored": ("ward", "day")}
    )
    registry.add_visits(pool, narrow, "narrow")
    for cause, call in {
        "own dataset": lambda: registry.distill("risk", "visits"),
        'has no column "ward': lambda: registry.distill("risk", "narrow"),
        "is no student of": lambda: registry.distill("risk", "pool", "risk"),
        "has no shard under other": lambda: registry.distill("risk", "pool", clearances=["other"]),
        "a student itself": lambda: registry.distill(STUDENT, "pool"),
        "`apple distill` gives it": lambda: registry.train(STUDENT),
        "Ask its teachers": lambda: registry.audit(STUDENT),
    }.items():
        with pytest.raises(ApiError, match=cause):
            call()


def test_a_student_is_verified_whether_or_not_there_was_a_compiler(
    registry, rows, pool, monkeypatch
):
    """With SGD it learns by the CPU's loop, and with Adam as a module."""
    registry.fit(rows, device="cpu", **TEACHERS)
    registry.add_visits(pool, dataset="pool")
    with monkeypatch.context() as patch:
        patch.setattr(course, "KernelSettings", partial(KernelSettings, compiled=False))
        registry.distill("risk", "pool", device="cpu", optimizer="sgd", **LITTLE)
    assert registry.verify(STUDENT).stages_matched == 2

    registry.distill("risk", "pool", "soft", device="cpu", **LITTLE)
    assert not any(COMPILED in stage.fingerprint for stage in registry.version("soft").stages)
