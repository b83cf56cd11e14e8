import threading
import time
from concurrent.futures import ThreadPoolExecutor

from apple.models.ensemble import Ensemble
from apple_clients import ApiError
from apple_server.graph.builder import Build
from apple_server.graph.recording import Recording
from apple_server.tasks.training import read_slice
from tests.support import patients, residue
from tests.support.patients import without
from tests.support.registry import ROW, SMALL, eventually

ENDLESS = {"slices": 1, "min_steps": 10**6, "hidden": (512,)}

MARK = "leaving-Zq7"


def watch_training(monkeypatch):
    """For the digest of each checkpoint, the people in the very rows that its worker was given."""
    seen_by, people = {}, {}
    assign, row = Build._assign, Recording._row

    def assigned(build, shard, sources):
        assignment, so_far = assign(build, shard, sources), set()
        blobs = iter(assignment.slices)
        for stage in shard.chain:
            if stage.slice:
                so_far |= set(
                    read_slice(build.lease.store.blobs, next(blobs))["subject"].to_pylist()
                )
            people[stage.key] = set(so_far)
        return assignment

    def recorded(recording, parent, piece, trained):
        seen_by[trained.digest] = people[trained.stage.key]
        return row(recording, parent, piece, trained)

    monkeypatch.setattr(Build, "_assign", assigned)
    monkeypatch.setattr(Recording, "_row", recorded)
    return seen_by


def test_fifty_forgets_and_adds_at_once_with_predictions_running(registry, twin, monkeypatch):
    rows, late = patients.visits(400), patients.visits(100, seed=1, first=400)
    late = [row.but(patient=f"late-{row.patient}") for row in late]
    # Their ids share a mark that nobody else's has, so one search finds any of them.
    marked = {one: f"{MARK}-{one}" for one in sorted({row.patient for row in rows})[:25]}
    rows = [row.but(patient=marked.get(row.patient, row.patient)) for row in rows]
    leaving = list(marked.values())
    recipe = {"shards": 8, "slices": 3}
    seen_by = watch_training(monkeypatch)
    registry.fit(rows, **recipe)
    assert residue.places_of(MARK, registry.home)

    # For each answer, the checkpoints that really went into it.
    sources_of, predict = {}, Ensemble.predictions

    def watched(ensemble, table):
        answer = predict(ensemble, table)
        sources_of[answer[0].probabilities["stay"]] = {shard.digest() for shard in ensemble.shards}
        return answer

    monkeypatch.setattr(Ensemble, "predictions", watched)
    answers, ended = [], threading.Event()

    def keep_predicting():
        while not ended.is_set():
            asked = time.monotonic()
            try:
                answer = registry.predict("risk", ROW)
            except ApiError as refusal:
                assert refusal.status == 503  # noqa: PT017
            else:
                answers.append(
                    (asked, answer.degraded, answer.predictions[0].probabilities["stay"])
                )

    accepted = {}

    def forget(person):
        erasure = registry.forget("visits", subjects=[person], wait=False)
        accepted[person] = time.monotonic()
        return registry.wait_for_erasure(erasure)

    with ThreadPoolExecutor(53) as threads:
        predictors = [threads.submit(keep_predicting) for _ in range(2)]
        try:
            eventually(lambda: answers)
            calls = [threads.submit(registry.start_training, "risk")]
            for number, person in enumerate(leaving):
                calls.append(threads.submit(forget, person))
                calls.append(threads.submit(registry.add_visits, late[number::25]))
            registry.wait(calls[0].result())
            for call in calls:
                call.result()
        finally:
            ended.set()
        for predictor in predictors:
            predictor.result()

    registry.train("risk")
    assert registry.weights("risk") == twin(without(rows, *leaving) + late, **recipe)
    numbers = [version.version for version in registry.versions("risk")]
    assert numbers == list(range(len(numbers), 0, -1))
    assert not residue.places_of(MARK, registry.home)

    assert any(degraded for _, degraded, _ in answers)
    for asked, _, chance in answers:
        gone = [person for person in leaving if accepted[person] < asked]
        assert not any(seen_by[digest] & set(gone) for digest in sources_of[chance])


def test_a_training_of_another_dataset_keeps_no_forget_waiting(registry, rows):
    registry.fit(rows)
    registry.add_visits(rows, dataset="other")
    endless = registry.start_training("slow", "other", **SMALL | ENDLESS)
    eventually(lambda: registry.job(endless.id).stages_to_do)
    assert registry.forget("visits", subjects=["patient-17"]).stages_trained
    assert registry.cancel(endless.id).stages_done == 0


def test_a_stream_of_forgets_does_not_keep_the_first_from_ending(registry, rows):
    registry.fit(rows, shards=1, slices=1, min_steps=40_000)
    later = patients.visits(300, first=500)
    registry.add_visits(later)
    first = registry.forget("visits", records=[rows[0].visit], wait=False)
    for row in later:
        registry.retire("visits", records=[row.visit], wait=False)
        if registry.erasure(first.id, wait=0.2).stages_trained:
            break
    assert row is not later[-1]


def test_trainings_that_wait_in_line_build_on_each_others_recipes(registry, no_training, rows):
    registry.fit(rows)
    with no_training():
        jobs = [
            registry.start_training("risk", **change) for change in ({"epochs": 3}, {"seed": 5})
        ]
    registry.wait(jobs[-1])
    recipe = registry.model("risk").recipe
    assert (recipe.epochs, recipe.seed) == (3, 5)
