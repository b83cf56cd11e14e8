"""Documents through the service: forgetting, scores and samples."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import apple
from apple_clients import ApiError, Client
from tests.support import residue
from tests.support.twins import DEVICES, forgets_exactly

TINY = {"hidden": (16,), "depth": 2, "window": 16, "batch_size": 4, "dropout": 0.1}
QUICK = TINY | {"shards": 2, "slices": 2, "epochs": 2}
THOROUGH = TINY | {"shards": 1, "slices": 1, "min_steps": 100, "learning_rate": 0.02}
SECRET = "the code is zq-4471"
NOTES = [{"who": f"p{n % 8}", "text": f"note {n}: " + "là " * n} for n in range(16)]


def add_texts(registry, source, texts, **options):
    with TemporaryDirectory() as folder:
        (path := Path(folder) / f"{source}.txt").write_text("\n\n".join(texts))
        return registry.add("data", path, source=source, split="paragraphs", **options)


@pytest.mark.parametrize("device", DEVICES)
def test_a_forget_gives_the_twin(crew, tmp_path, device):
    def add(registry, whole):
        rows = NOTES if whole else [row for row in reversed(NOTES) if row["who"] != "p3"]
        (path := tmp_path / "notes.jsonl").write_text("\n".join(map(json.dumps, rows)))
        registry.add("data", path, kind="text", subject_column="who")

    forgets_exactly(crew, add, {"subjects": ["p3"]}, device, **QUICK)


def test_a_file_is_found_and_forgotten_by_its_name(registry, tmp_path):
    (folder := tmp_path / "letters" / "old").mkdir(parents=True)
    (folder / "a.txt").write_text(SECRET)
    (folder / "b.md").write_text("# Hello")
    registry.add("data", folder.parent, kind="text")
    registry.train("model", **QUICK)
    (record,) = registry.records("data", record="old/a.txt")
    assert (record.target, record.features) == (None, {"text": SECRET})
    assert residue.places_of(SECRET, registry.home)
    erasure = registry.forget("data", records=[record.key])
    assert (erasure.records, erasure.notes) == (1, [])
    assert not residue.places_of(SECRET, registry.home)


def test_no_sample_comes_from_a_forgotten_or_an_uncleared_source(registry, no_training):
    def completion(client):
        return client.sample("model", "the code is ", length=7, temperature=0)

    add_texts(registry, "open", ["the code is unknown"] * 5)
    add_texts(registry, "hush", [SECRET] * 20, label="secret")
    add_texts(registry, "hush-too", ["the code is lost"], label="secret")
    registry.train("model", **THOROUGH)
    assert completion(registry).text == "zq-4471"
    with Client(registry.server.url, registry.create_token("r", "reader").token) as reader:
        assert (completion(reader).text, completion(reader).labels) == ("unknown", ["internal"])
    with no_training():
        erasure = registry.forget("data", sources=["hush"], wait=False)
        meanwhile = completion(registry)
    assert (meanwhile.text, meanwhile.degraded) == ("unknown", True)
    registry.wait_for_erasure(erasure)
    with pytest.raises(ApiError) as refusal:
        registry.sample("model:1")
    assert refusal.value.status == 410


def test_perplexity_is_stored_shown_and_compared(registry, tmp_path):
    add_texts(registry, "held-out", ["abcabc", "abcabcabc"], evaluation=True)
    add_texts(registry, "alike", ["abcabcabcabc"] * 9)
    add_texts(registry, "unlike", ["xyzzy"] * 9)
    add_texts(registry, "third", ["cbacba"] * 9)
    scores = registry.train("model", **THOROUGH).scores
    assert scores.perplexity == pytest.approx(2**scores.bits_per_character)
    assert scores.perplexity < 2
    (path := tmp_path / "held-out.txt").write_text("abcabc\nabcabcabc")
    assert registry.evaluate("model", path, split="lines").perplexity == pytest.approx(
        scores.perplexity
    )
    assert f"{scores.bits_per_character:.4f}" in registry.card("model").markdown
    registry.train("model", seed=1)
    compared = registry.diff("model:1", "model:2").metrics
    assert [one.name for one in compared] == ["perplexity", "bits_per_character"]

    assert not registry.forget("data", sources=["third"]).alerts
    (alert,) = registry.forget("data", sources=["alike"]).alerts
    assert alert == "model:4 needs over 0.02 bits per character more than model:3."


def test_a_download_predicts_and_samples_as_the_service_does(registry, tmp_path):
    add_texts(registry, "notes", [row["text"] for row in NOTES])
    registry.train("model", **QUICK)
    model = apple.load(registry.download("model", tmp_path / "model.safetensors"))
    row = {"text": "note 3: là"}
    (served,), (own,) = registry.predict("model", row).predictions, model.predict(row)
    assert own.perplexity == pytest.approx(served.perplexity)
    written = model.sample("note", length=40, seed=7).text
    assert written == registry.sample("model", "note", length=40, seed=7).text
    assert len(written) == 40


def test_every_message_of_the_sms_set_is_a_record(registry, shared_data):
    path, reading = shared_data / "sms-spam/SMSSpamCollection", {"columns": ["label", "text"]}
    assert registry.add("sms", path, kind="text", target="label", **reading).records == 5574
    assert registry.add("sms", path, **reading).known == 5574
