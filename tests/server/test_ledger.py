"""The privacy ledger: every release counts, and a budget stops training but no erasure."""

import pytest

from apple.privacy.accounting import Spend
from apple_clients import ApiError, Client, JobFailed
from apple_server.graph.builder import Build
from apple_server.serving import embedded
from tests.support import patients
from tests.support.backups import PASSPHRASE, quick_backups
from tests.support.registry import ROW, Registry, receipt_of
from tests.support.residue import checkpoint_digests, open_blobs

NOISE, STEPS = 6.0, 6
PRIVATE = {"arch": "linear", "epsilon": 8, "noise": NOISE, "epochs": STEPS, "sample_rate": 1}
VISITS = patients.visits(40)
PEOPLE = sorted({row.patient for row in VISITS})


def epsilon(steps, delta=1e-5):
    """Of so many steps, each with its gradients and its share of the count."""
    return (Spend.of(NOISE, 1, steps) + Spend.of(10 * NOISE, 1, steps)).epsilon(delta)


def rebuilt(registry, before):
    """The stages of the newest version that an earlier one lacks."""
    old = {stage.digest for stage in before.stages}
    return [stage for stage in registry.version("risk").stages if stage.digest not in old]


def test_each_stage_is_paid_for_once_and_a_rebuild_again(registry):
    registry.add_visits(VISITS)
    assert registry.ledger("visits").epsilon == 0
    registry.train("risk", "visits", **PRIVATE, shards=2)
    registry.train("risk")
    registry.train("copy", "visits", **PRIVATE, shards=2)
    registry.train("plain", "visits", arch="linear", shards=1, slices=1, epochs=1)
    ledger = registry.ledger("visits")
    assert (ledger.unit, ledger.releases, ledger.uncovered) == ("subject", 1, ["plain"])
    assert ledger.epsilon == epsilon(STEPS)
    assert registry.ledger("visits", delta=1e-8).epsilon == epsilon(STEPS, 1e-8)

    rebuilds = [0, 0]
    for person in PEOPLE[:4]:
        before = registry.version("risk")
        registry.forget("visits", subjects=[person])
        (stage,) = rebuilt(registry, before)
        rebuilds[stage.shard] += 1
    assert min(rebuilds), "so the dearest shard is cheaper than all the rebuilds"
    assert registry.ledger("visits").epsilon == epsilon(STEPS * (1 + max(rebuilds)))
    releases = [(one.version, one.cause, one.epsilon) for one in registry.releases("visits")]
    causes = enumerate(["train", *["erase"] * 4], 1)
    assert releases == [(version, cause, epsilon(STEPS)) for version, cause in causes]


def test_a_subject_pays_for_every_label_and_shard_that_can_hold_them(registry):
    registry.add_visits([row for row in VISITS if row.source != "east"], label="public")
    registry.add_visits([row for row in VISITS if row.source == "east"], label="secret")
    registry.train("risk", "visits", **PRIVATE, shards=3, place_by="source")
    assert registry.ledger("visits").epsilon == epsilon(2 * 3 * STEPS)


def test_a_budget_refuses_training_and_withdraws_what_a_forget_cannot_rebuild(registry):
    registry.add_visits(VISITS)
    registry.set_budget("visits", epsilon(STEPS))
    registry.train("risk", "visits", **PRIVATE, shards=2)
    registry.alias("risk", "live")
    trained = checkpoint_digests(open_blobs(registry.home))
    with pytest.raises(JobFailed, match=f"to {epsilon(2 * STEPS):.4g}, and its budget"):
        registry.train("risk", seed=1)
    assert checkpoint_digests(open_blobs(registry.home)) == trained
    registry.train("plain", "visits", arch="linear", shards=1, slices=1, epochs=1)
    own = {stage.digest for stage in registry.version("risk").stages}

    for dry_run in (True, False):
        erasure = registry.forget("visits", subjects=[PEOPLE[0]], dry_run=dry_run)
        assert [one.withdrawn for one in erasure.revoked] == [True, False]
        assert (erasure.stages_trained, erasure.stages_total) == (1, 1)
        assert "a successor to risk:1, so it is withdrawn" in " ".join(erasure.notes)
    assert erasure.status == "done"
    assert len(own & set(checkpoint_digests(open_blobs(registry.home)))) == 1
    outcomes = {one.model: one.outcome for one in receipt_of(registry, erasure.id).copies.versions}
    assert outcomes == {"risk": "destroyed", "plain": "replaced"}
    for ref in ("risk", "risk@live", "risk:1"):
        with pytest.raises(ApiError, match="budget could not pay") as refusal:
            registry.predict(ref, ROW)
        assert refusal.value.status == 410
    with pytest.raises(JobFailed, match="its budget"):
        registry.successor("risk:1")
    assert registry.ledger("visits").releases == 1

    registry.remove_budget("visits")
    assert registry.forget("visits", subjects=[PEOPLE[1]]).revoked[0].withdrawn
    registry.successor("risk:1")
    assert registry.predict("risk@live", ROW).version == 2
    assert registry.verify("risk").verified
    assert registry.ledger("visits").epsilon == epsilon(2 * STEPS)


def test_stages_are_paid_for_when_they_are_published_and_not_when_trained(registry, monkeypatch):
    def train_as_the_budget_falls(build, sequel, train=Build.train):
        train(build, sequel)
        registry.set_budget("visits", 0)

    registry.add_visits(VISITS)
    registry.train("risk", "visits", **PRIVATE)
    with monkeypatch.context() as patch:
        patch.setattr(Build, "train", train_as_the_budget_falls)
        erasure = registry.forget("visits", subjects=[PEOPLE[0]])
    assert (erasure.stages_trained, erasure.revoked[0].withdrawn) == (1, True)
    assert registry.remove_budget("visits").epsilon == epsilon(STEPS)
    assert registry.successor("risk:1").stages_trained == 0
    assert registry.ledger("visits").epsilon == epsilon(2 * STEPS)


def test_a_restore_keeps_what_was_spent_and_budgeted_after_the_backup(registry, crew, tmp_path):
    registry.add_visits(VISITS)
    registry.train("risk", "visits", **PRIVATE)
    registry.set_budget("visits", 50)
    with quick_backups(crew):
        registry.backup(tmp_path / "backup", PASSPHRASE)
        registry.train("risk", seed=1)
        ledger = registry.set_budget("visits", epsilon(2 * STEPS))
        home, journal = tmp_path / "restored", registry.home / "journal"
        Client.restore(tmp_path / "backup", PASSPHRASE, home=home, journal=journal)
    with embedded(home, crew) as server, Registry(server, tmp_path) as restored:
        assert restored.version("risk").version == 1
        assert restored.ledger("visits") == ledger
        assert list(restored.releases("visits")) == list(registry.releases("visits"))
        with pytest.raises(JobFailed, match="its budget"):
            restored.train("risk", seed=2)


def test_a_private_model_says_what_its_epsilon_is_for(registry, rows):
    registry.add_visits(rows[:60], source="one")
    registry.add_visits(rows[60:], source="other", label="secret")
    registry.train("risk", epsilon=3, epochs=1)
    registry.extend_schema("visits", classes=["rare"])
    behind, each = registry.train("risk").notes
    assert "leaves out" not in behind
    assert "once for each label" in each
    assert "under one label and at one site" in registry.card("risk").markdown
