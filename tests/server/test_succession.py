"""The last steps of a forget: the successor's last stage, its publishing, and its first answer."""

from apple_server.graph.builder import Build
from apple_server.graph.recording import Recording
from apple_server.models import succession
from apple_server.predictions import service
from tests.support import patients
from tests.support.registry import ROW, SMALL, eventually, twin_weights

ROWS = patients.visits(120)


def stage_of(registry, row):
    (stage,) = registry.trace("visits", records=[row.visit]).stages
    return stage.id


def test_a_successor_is_published_in_the_transaction_of_its_last_stage(registry, monkeypatch):
    registry.fit(ROWS)
    sessions, keep, publish = [], Recording.keep, succession.publish

    def keeping(recording, session, *rest):
        sessions.append(session)
        return keep(recording, session, *rest)

    def publishing(session, *rest, **named):
        sessions.append(session)
        return publish(session, *rest, **named)

    monkeypatch.setattr(Recording, "keep", keeping)
    monkeypatch.setattr(succession, "publish", publishing)
    assert registry.forget("visits", records=[ROWS[0].visit]).revoked[0].successor == 2
    assert sessions[-1] is sessions[-2]


def test_a_forget_from_another_shard_spares_the_last_stage_but_not_its_publishing(
    crew, registry, monkeypatch
):
    registry.fit(ROWS, slices=1)
    first = ROWS[0]
    second = next(row for row in ROWS if stage_of(registry, row) != stage_of(registry, first))
    later, assign = [second], Build._assign

    def overtaken(build, *rest):
        if later:
            build.supply.set_out()
            build.supply.rows()
            registry.forget("visits", records=[later.pop().visit], wait=False)
        return assign(build, *rest)

    monkeypatch.setattr(Build, "_assign", overtaken)
    erasure = registry.forget("visits", records=[first.visit])

    assert (erasure.revoked[0].successor, registry.version("risk").version) == (2, 2)
    assert erasure.stages_trained == 2
    monkeypatch.undo()
    rest = [row for row in ROWS if row not in (first, second)]
    assert registry.weights("risk") == twin_weights(crew, rest, SMALL | {"slices": 1})


def test_a_prediction_whose_checkpoint_is_destroyed_before_it_is_read_looks_again(
    registry, monkeypatch
):
    registry.fit(ROWS)
    later, checkpoint = [ROWS[0]], service._checkpoint

    def overtaken(store, blob_id):
        if later:
            erasure = registry.forget("visits", records=[later.pop().visit], wait=False)
            # Not until it is done: that waits for the snapshot of this very prediction.
            eventually(lambda: registry.erasure(erasure.id).revoked[0].successor)
            eventually(lambda: not heads <= {*store.keys.pending(), *store.keys.settled()})
        return checkpoint(store, blob_id)

    heads = {blob for (blob,) in registry.execute("SELECT blob_id FROM stage WHERE position = 2")}
    monkeypatch.setattr(service, "_checkpoint", overtaken)
    answer = registry.predict("risk", ROW)
    assert (answer.version, answer.degraded) == (2, False)
