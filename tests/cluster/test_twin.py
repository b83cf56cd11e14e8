"""The twin test across machines. The twin is on SQLite, with a folder and the local pool."""

import signal

from tests.support import patients
from tests.support.registry import ROW, SMALL, eventually, twin_weights

ROWS = patients.visits(120)
FIRST, SECOND = ROWS[0].patient, ROWS[1].patient


def test_workers_give_the_bits_of_sqlite_also_when_one_is_killed(cluster, crew):
    def twin(*gone):
        return twin_weights(crew, patients.without(ROWS, *gone), SMALL)

    victim = cluster.worker()  # it and the services race to make the tables
    one, other = (cluster.service(APPLE_JOBS="false") for _ in range(2))
    one.add_visits(ROWS)
    victim.up()
    other.train("risk", **SMALL)
    assert one.weights("risk") == twin()
    other.forget("visits", subjects=[FIRST])
    assert one.weights("risk") == twin(FIRST)

    before = other.predict("risk", ROW)
    victim.stall()
    erasure = one.forget("visits", subjects=[SECOND], wait=False)
    meanwhile = other.predict("risk", ROW)
    assert (before.degraded, meanwhile.degraded) == (False, True)
    assert meanwhile.predictions != before.predictions
    holder = f"SELECT holder FROM job WHERE id = {erasure.jobs[0]} AND status = 'running'"
    assert eventually(lambda: cluster.stores.execute(holder))[0][0].startswith(
        f"{victim.process.pid}@"
    )
    victim.close()
    # As on another machine, where only the end of its lease tells that it is gone.
    elsewhere = "holder = '1@elsewhere', lease_until = now() + '1 s'"
    cluster.stores.execute(f"UPDATE job SET {elsewhere} WHERE status = 'running'")
    assert other.erasure(erasure.id).status == "running"

    heir = cluster.worker().up()
    assert other.wait_for_erasure(erasure).status == "done"
    assert other.weights("risk") == twin(FIRST, SECOND)
    assert one.verify("risk").verified
    heir.process.send_signal(signal.SIGTERM)
    assert heir.process.wait() == 0


def test_a_source_is_forgotten_from_sums_as_on_sqlite(cluster, crew):
    registry, recipe = cluster.service(), {"arch": "ridge", "shards": 2}
    registry.add_visits(ROWS)
    registry.train("risk", "visits", "cpu", **recipe)
    registry.forget("visits", sources=["south"])
    rest = [row for row in ROWS if row.source != "south"]
    assert registry.weights("risk") == twin_weights(crew, rest, recipe, device="cpu")
