import tempfile
from pathlib import Path

import pytest

from apple_clients.demo import hospitals, story

pytestmark = pytest.mark.usefixtures("warm_workers")


def test_the_demo_ends_at_its_twin_and_leaves_nothing_behind(command, monkeypatch, tmp_path):
    monkeypatch.setenv("APPLE_URL", "not even a URL")
    monkeypatch.setenv("APPLE_KEYS", str(tmp_path / "own-keys"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    report = story.Report.model_validate(command("demo", "--json").json)
    assert list(tmp_path.iterdir()) == []

    patient, hospital = report.forgotten
    assert report.equal
    assert report.twin.records == 920 - 1 - 200
    assert len({report.trained.digest, patient.digest, hospital.digest}) == 3
    assert (patient.refusal.status, hospital.refusal.status) == (410, 410)
    assert set(patient.fates["cleveland"]) == {"kept", "retrained"}
    assert patient.fates["cleveland"].count("retrained") == patient.erasure.stages_trained
    assert hospital.fates["long-beach"] == ["destroyed"] * 5
    assert hospital.erasure.stages_trained == 0

    def replay(*_):
        yield from (report.trained, *report.forgotten, report)

    monkeypatch.setattr(story, "play", replay)
    shown = command("demo").out
    assert shown.count(report.digest[:32]) == 2
    assert "410 Gone" in shown
    assert "Detrano" in shown


def test_the_demo_fails_if_the_twin_saw_one_patient_more(command, monkeypatch):
    write_files = hospitals.write_files
    monkeypatch.setattr(
        hospitals, "write_files", lambda folder, without=(): write_files(folder, without[1:])
    )
    assert "The digests differ" in command("demo", status=1).out


def test_the_shipped_rows_are_the_published_ones(shared_data):
    published = ["hungarian", "cleveland", "va", "switzerland"]
    for file, name in zip(hospitals.write_files(Path("rows")), published, strict=True):
        original = (shared_data / "heart-disease" / f"processed.{name}.data").read_text().split()
        for ours, theirs in zip(file.read_text().split()[1:], original, strict=True):
            _, *features, disease = ours.split(",")
            *values, diagnosis = theirs.split(",")
            assert [float(cell) if cell else None for cell in features] == [
                None if value == "?" else float(value) for value in values
            ]
            assert (disease == "no") == (diagnosis == "0")


@pytest.mark.long
def test_the_federated_demo_ends_at_its_twin(command):
    shown = command("demo", "--federated").out
    assert "4 sites signed for it, and cleveland had the patient." in shown
    assert "The digests are equal" in shown
