"""A restore loses the records that are newer than its backup, and not what was said of them."""

from datetime import UTC, datetime

import pytest

from apple_clients import ApiError, Client
from apple_server.serving import embedded
from tests.support import patients
from tests.support.backups import PASSPHRASE, quick_backups
from tests.support.registry import Registry, eventually, fresh_registry, receipt_of

ROWS = [row.but(patient=row.visit) for row in patients.visits(10)]
EXPIRY, LATER = (datetime(year, 1, 1, tzinfo=UTC) for year in (2200, 2300))


@pytest.fixture(scope="module")
def restored(crew, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lost")
    with quick_backups(crew), fresh_registry(crew) as registry:
        registry.add_visits(ROWS[:1], source="old")
        registry.add_visits(ROWS[1:2], source="emptied", label="partners")
        (folder / "plain.csv").write_text("a,kind\n1,x\n2,y\n")
        registry.add("plain", folder / "plain.csv", target="kind")
        registry.backup(folder / "backup", PASSPHRASE)
        registry.add_visits(ROWS[2:5], source="trial", label="secret", expires_at=EXPIRY)
        registry.forget(all_datasets=True, subjects=[row.patient for row in ROWS[3:5]])
        registry.receipt(1)
        registry.add_visits(ROWS[5:6], source="emptied")
        registry.forget("visits", subjects=ROWS[1].patient)
        for source in ("old", "changed", "retired", "leased"):
            registry.add_visits(ROWS[6:7], source=source, label="internal")
        registry.change_source("visits", "changed", label="secret", expires_at=LATER)
        registry.change_source("visits", "leased", expires_at=LATER)
        registry.retire("visits", sources="retired")
        registry.add_visits(ROWS[7:8], source="held-out", label="public", evaluation=True)
        journal = registry.home / "journal"
        Client.restore(folder / "backup", PASSPHRASE, home=folder / "home", journal=journal)
    with embedded(folder / "home", crew) as server, Registry(server, folder) as registry:
        yield registry


@pytest.mark.parametrize(
    ("source", "label", "expiry"),
    [("trial", "secret", EXPIRY), ("changed", "secret", LATER), ("emptied", "partners", None)],
)
def test_a_source_that_is_added_again_has_its_label_and_its_expiry(restored, source, label, expiry):
    with pytest.raises(ApiError, match=f'has the label "{label}"'):
        restored.add_visits(ROWS[8:9], source=source, label="public")
    added = restored.add_visits(ROWS[8:9], source=source)
    assert [(one.label, one.expires_at) for one in added.sources] == [(label, expiry)]
    assert "from before the restore" in added.notes[0]


def test_a_source_that_was_erased_or_never_lost_leaves_no_terms(restored):
    assert restored.add_visits(ROWS[9:], source="retired", label="public").records == 1
    assert "restore" not in str(restored.add_visits(ROWS[9:], source="old").notes)


def test_a_lost_evaluation_source_is_not_trained_on_by_oversight(restored):
    with pytest.raises(ApiError, match="part of the evaluation set"):
        restored.add_visits(ROWS[7:8], source="held-out")


def test_a_source_that_expires_before_it_is_added_again_stays_out(restored):
    restored.execute("UPDATE lostsource SET expires_at = '2020-01-01' WHERE label = 'internal'")
    eventually(lambda: next(restored.erasures()).reason == "expire")
    assert not restored.execute("SELECT 1 FROM lostsource WHERE label = 'internal'")
    assert restored.add_visits(ROWS[6:7], source="leased").left_out == 1


def test_a_reissued_receipt_tells_of_the_records_that_were_erased(restored):
    receipt = receipt_of(restored, 1)
    assert (receipt.status, receipt.records, receipt.reissued) == ("done", 2, True)
    assert receipt.unsearched == ["plain"]
    assert receipt.summary.startswith("The registry destroyed 2 records")
    assert "reissued after a restore" in receipt.summary
    assert not receipt_of(restored, restored.forget("visits", subjects="nobody").id).reissued
