"""One registry is backed up, lives on, and is lost. Each test looks at what its restore gives."""

import shutil
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from apple.errors import AppleError
from apple_clients import Client
from apple_server.backups.inventory import backups_holding, lost_downloads
from apple_server.serving import embedded
from apple_server.storage.database import Database
from apple_server.storage.tables import Erasure
from tests.support import patients
from tests.support.backups import PASSPHRASE, quick_backups
from tests.support.registry import SMALL, Registry, twin_weights
from tests.support.residue import checkpoint_digests, open_blobs, places_of

RECIPE = SMALL | {"shards": 2, "slices": 2}
ROWS = patients.visits(40)
KEPT, RETIRED, CORRECTED = ROWS[2:], ROWS[0].but(ward="old-Zq7"), ROWS[1].but(ward="wrong-Zq7")
PERSON = ROWS[0].but(visit="v-Zq7", patient="person-Zq7", ward="planted-Zq7")
LIFTED = ROWS[0].but(visit="v-lifted", patient="lifted")
EXPIRED = ROWS[0].but(source="lease-Zq7", visit="v-expired", patient="tenant")
RELABELLED = ROWS[0].but(source="vendor", visit="v-vendor", patient="client")
ELSEWHERE = ROWS[0].but(visit="v-elsewhere", patient="elsewhere-Zq7")
DEADLINE, EXPIRY = datetime(2100, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module", autouse=True)
def quick(crew):
    with quick_backups(crew):
        yield


@contextmanager
def opened(home, crew):
    with embedded(home, crew) as server, Registry(server, home.parent / "files") as registry:
        yield registry


@pytest.fixture(scope="module")
def lost(tmp_path_factory, crew, quick):
    folder = tmp_path_factory.mktemp("lost")
    with opened(folder / "home", crew) as registry:
        registry.fit([*KEPT, RETIRED, CORRECTED, PERSON, LIFTED, EXPIRED, RELABELLED], **RECIPE)
        revoked, valid = (registry.create_token(name, "reader").token for name in ("ex", "ci"))
        hook = {"name": "old", "url": f"{registry.server.url}/healthz"}
        registry.http("POST", "/webhooks", json=hook).raise_for_status()
        registry.backup(folder / "first", PASSPHRASE)
        trained = checkpoint_digests(open_blobs(registry.home))

        registry.http("DELETE", "/webhooks/old").raise_for_status()
        registry.weights("risk:1")
        registry.revoke_token("ex")
        registry.backup(folder / "deleted", PASSPHRASE)
        registry.mark_backup_destroyed(2)
        requests = [
            {"subjects": [PERSON.patient], "reference": "ticket-9", "deadline": DEADLINE},
            {"subjects": [LIFTED.patient]},
        ]
        registry.forget_list("visits", requests, wait=False)
        registry.lift("visits", subjects=[LIFTED.patient])
        registry.retire("visits", records=[RETIRED.visit], wait=False)
        registry.add_visits([ROWS[1]], replace=True)
        registry.change_source("visits", "vendor", label="secret", wait=False)
        registry.change_source("visits", "north", expires_at=EXPIRY)
        registry.change_source("visits", EXPIRED.source, expires_at=datetime(2020, 1, 1))
        registry.add_visits([ELSEWHERE], dataset="later")
        registry.create_model("newer", "later")
        registry.forget("later", subjects=[ELSEWHERE.patient], wait=False)
        registry.forget(all_datasets=True, subjects=["nobody-Zq7"])
    with opened(folder / "home", crew) as registry:  # a start is the latest that a source expires
        registry.weights("risk")
        registry.backup(folder / "third", PASSPHRASE)
        return SimpleNamespace(
            folder=folder,
            journal=registry.home / "journal",
            tokens=(revoked, valid),
            trained=trained,
            version=registry.version("risk").version,
            erasures=list(registry.erasures()),
            job=max(job.id for job in registry.jobs()),
            receipt=registry.receipt(1),
            log=list(registry.log()),
        )


@pytest.fixture(scope="module")
def report(lost):
    home = lost.folder / "restored"
    return Client.restore(lost.folder / "first", PASSPHRASE, home=home, journal=lost.journal)


@pytest.fixture(scope="module")
def restored(report, crew):
    with opened(report.home, crew) as registry:
        yield registry


@contextmanager
def looking_at(home, erasure_id):
    database = Database(home / "registry.db")
    with database.read() as session:
        yield session, session.get_one(Erasure, erasure_id)
    database.close()


def test_what_was_forgotten_is_destroyed_before_any_start(lost, report):
    assert not report.unfinished
    assert not places_of("Zq7", report.home)
    assert places_of(KEPT[0].day.isoformat()[:4], report.home)
    assert len(lost.trained - checkpoint_digests(open_blobs(report.home))) >= 2


def test_the_model_has_the_twins_bits(restored, crew):
    assert restored.weights("risk") == twin_weights(crew, KEPT, RECIPE)


def test_erasures_of_every_reason_keep_their_numbers_and_terms(lost, restored):
    terms = {"id", "reason", "reference", "requested_by", "received_at", "deadline", "accepted_at"}
    found = list(restored.erasures())
    assert [e.model_dump(include=terms) for e in found] == [
        e.model_dump(include=terms) for e in lost.erasures
    ]
    assert {e.reason for e in found} == {"forget", "retire", "replace", "relabel", "expire"}
    assert (found[-1].reference, found[-1].deadline) == ("ticket-9", DEADLINE)


def test_tombstones_stand_unless_they_were_lifted(restored):
    def left_out(row, dataset="visits"):
        return restored.add_visits([row], dataset=dataset, dry_run=True).left_out

    assert left_out(PERSON) == left_out(EXPIRED) == left_out(ELSEWHERE, "later") == 1
    assert left_out(PERSON.but(patient="nobody-Zq7"), "unheard-of") == 1
    assert left_out(LIFTED) == left_out(RETIRED) == left_out(ELSEWHERE) == 0


def test_no_number_is_given_out_again(lost, report, restored):
    assert report.lost_versions[-1] == f"risk:{lost.version}"
    assert restored.version("risk").version == lost.version + 1
    assert restored.erasure(1).jobs[0] > lost.job
    assert restored.model("newer").dataset == "later"


def test_labels_and_expiry_dates_are_the_latest(report, restored):
    sources = {source.name: source for source in restored.sources("visits")}
    assert (sources["vendor"].label, sources["north"].expires_at) == ("secret", EXPIRY)
    assert report.lost_records == {"visits": 1, "later": 1}


def test_a_revoked_token_and_a_removed_webhook_stay_away(lost, restored):
    statuses = [restored.http("GET", "/models", token).status_code for token in lost.tokens]
    assert statuses == [401, 200]
    assert restored.http("GET", "/webhooks").json()["items"] == []


def test_the_log_goes_on_from_its_last_entry_and_tells_of_the_restore(lost, restored):
    log = list(restored.log())
    assert log[: len(lost.log)] == lost.log
    assert "registry.restored" in [entry.action for entry in log[len(lost.log) :]]
    assert restored.verify_log(lost.receipt).ok


def test_later_receipts_name_the_copies_made_since(lost, restored):
    assert [(d.model, d.version) for d in restored.copies(1).downloads] == [("risk", 1)]
    with looking_at(restored.home, 1) as first:
        assert [backup.name for backup in backups_holding(*first)] == ["first"]
        assert not lost_downloads(*first)
    erasure = restored.forget("visits", subjects=["added-after-the-backup"])
    with looking_at(restored.home, erasure.id) as later:
        assert "third" in [backup.name for backup in backups_holding(*later)]
        assert [download.version for download in lost_downloads(*later)] == [lost.version]


def test_a_second_restore_applies_each_erasure_once(lost, restored, tmp_path, crew):
    restored.forget("visits", subjects=[LIFTED.patient])
    journal = restored.home / "journal"
    again = Client.restore(lost.folder / "first", PASSPHRASE, home=tmp_path / "h", journal=journal)
    assert again.erasures == sorted(erasure.id for erasure in restored.erasures())
    with opened(again.home, crew) as registry:
        assert registry.add_visits([LIFTED], dry_run=True).left_out == 1
        assert registry.version("risk").version == lost.version + 2


def test_without_its_journal_a_backup_is_the_registry_as_it_was(lost, tmp_path, crew):
    home = tmp_path / "home"
    Client.restore(lost.folder / "first", PASSPHRASE, home=home, without_journal=True)
    assert checkpoint_digests(open_blobs(home)) == lost.trained
    with opened(home, crew) as registry:
        assert registry.version("risk").version == 1
        assert [backup.name for backup in registry.backups()] == ["first"]
        assert registry.log_tail(1)[0].details["journal"] is False
    with pytest.raises(AppleError, match=r"another history|ends before"):
        Client.restore(
            lost.folder / "deleted", PASSPHRASE, home=tmp_path / "h", journal=home / "journal"
        )


def lines(change):
    return lambda content: b"".join(change(content.splitlines(keepends=True)))


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("spoilt", "spoil", "words"),
    [
        ("backup", lambda content: b"visit,patient\n", "is no backup"),
        ("backup", lambda content: content[:-1], "damaged or cut short"),
        ("backup", lambda content: flip(content, 20), "damaged or cut short"),
        ("backup", lambda content: content[:13] + b"\x09" + content[14:], "format 9.*Upgrade"),
        ("journal", None, "There is no journal.*--without-journal.*comes back"),
        ("journal", lines(lambda each: each[:2]), "ends before the backup"),
        ("journal", lines(lambda each: each[:-3] + each[-2:]), "changed or damaged at line"),
        ("journal", lambda content: content.replace(b"ticket-9", b"ticket-8"), "changed or dam"),
    ],
)
def test_a_spoilt_file_is_refused_and_leaves_nothing(lost, tmp_path, spoilt, spoil, words):
    files = {"backup": lost.folder / "first", "journal": lost.journal}
    if spoil:
        (tmp_path / spoilt).write_bytes(spoil(files[spoilt].read_bytes()))
    files[spoilt] = tmp_path / spoilt
    with pytest.raises(AppleError, match=words):
        Client.restore(files["backup"], PASSPHRASE, home=tmp_path / "h", journal=files["journal"])
    assert not [path for path in (tmp_path / "h").rglob("*") if path.is_file()]


def test_a_wrong_passphrase_a_foreign_journal_and_a_used_home_are_refused(lost, registry, tmp_path):
    def restore(passphrase=PASSPHRASE, home=tmp_path / "h", journal=lost.journal):
        Client.restore(lost.folder / "first", passphrase, home=home, journal=journal)

    registry.create_token("other", "reader")
    with pytest.raises(AppleError, match="passphrase does not open"):
        restore("another passphrase")
    with pytest.raises(AppleError, match="another registry's journal"):
        restore(journal=registry.home / "journal")
    with pytest.raises(AppleError, match="is not empty"):
        restore(home=registry.home)
    assert [token.name for token in registry.tokens()] == ["other"]


def test_a_restore_that_was_killed_is_not_served_and_can_be_run_again(
    lost, tmp_path, crew, monkeypatch
):
    home, journal = tmp_path / "home", shutil.copy(lost.journal, tmp_path / "journal")
    for name, path in {"HOME": home, "JOURNAL": journal, "KEYS": tmp_path / "vault"}.items():
        monkeypatch.setenv(f"APPLE_{name}", str(path))

    def keep_as_it_is(*_):
        shutil.copytree(tmp_path, tmp_path.with_name("as-killed"))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("apple_server.backups.restoring.catch_up", keep_as_it_is)
        Client.restore(lost.folder / "third", PASSPHRASE)
    shutil.copytree(tmp_path.with_name("as-killed"), tmp_path, dirs_exist_ok=True)

    with pytest.raises(AppleError, match="run `apple restore` again"), embedded(home, crew):
        pass
    assert Client.restore(lost.folder / "third", PASSPHRASE).journal == journal
    with opened(home, crew) as registry:
        assert registry.version("risk").version == lost.version
