"""One model, redacted for each security level with no retraining."""

import pytest

from apple_clients import ApiError, Client
from tests.support import patients
from tests.support.registry import ROW, SMALL, fresh_registry

LABELS = {"north": "public", "south": "internal", "east": "secret"}
ROWS, HELD_OUT = patients.visits(150), patients.visits(60, seed=1, first=500)


def fill(registry, labels, **recipe):
    for source, label in labels.items():
        registry.add_visits([row for row in ROWS if row.source == source], label=label)
        own = [row for row in HELD_OUT if row.source == source]
        registry.add_visits(own, source=f"{source}-test", label=label, evaluation=True)
    registry.train("risk", **SMALL | recipe)


def holder(registry, *clearances, role="reader"):
    name = f"token-{len(list(registry.tokens()))}"
    return Client(registry.server.url, registry.create_token(name, role, clearances or None).token)


@pytest.fixture(scope="module")
def whole(crew):
    with fresh_registry(crew) as registry:
        fill(registry, LABELS)
        yield registry


@pytest.mark.parametrize("cleared", [("public",), ("public", "secret")])
def test_a_view_is_the_twin_that_had_only_those_sources(whole, crew, cleared):
    with holder(whole, *cleared, role="trainer") as view, fresh_registry(crew) as twin:
        fill(twin, {source: label for source, label in LABELS.items() if label in cleared})
        assert view.weights("risk") == twin.weights("risk") != whole.weights("risk")
        assert view.predict("risk", ROW) == twin.predict("risk", ROW)
        assert view.scores("risk") == twin.scores("risk") != whole.scores("risk")

        figures = {"digest", "records", "stages_total", "labels"}
        seen, expected = view.version("risk"), twin.version("risk")
        assert seen.model_dump(include=figures) == expected.model_dump(include=figures)
        assert [s.digest for s in seen.stages] == [s.digest for s in expected.stages]
        assert seen.scores is None
        assert list(view.sources("visits")) == list(twin.sources("visits"))
        assert list(view.records("visits")) == list(twin.records("visits"))
        assert view.dataset("visits").records == twin.dataset("visits").records
        drawn = [[(n.name, n.records) for n in side.lineage().nodes] for side in (view, twin)]
        assert sorted(drawn[0]) == sorted(drawn[1])


def test_a_reader_does_not_see_secrets_by_default(whole):
    with holder(whole) as reader:
        assert reader.predict("risk", ROW).labels == ["internal", "public"]
        assert not list(reader.jobs())


def test_a_token_that_is_cleared_for_no_shard_is_told_so(whole):
    with holder(whole, "partners") as outsider, pytest.raises(ApiError, match="for no shard"):
        outsider.predict("risk", ROW)


def test_a_forget_never_reaches_only_a_part_in_silence(whole):
    with holder(whole, "public", role="eraser") as eraser:
        for scope in ({"dataset": "visits"}, {"all_datasets": True}):
            with pytest.raises(ApiError, match="not cleared for every label"):
                eraser.forget(subjects=["patient-17"], **scope)


def test_an_upload_cannot_reach_or_probe_a_label_that_it_is_not_cleared_for(whole, tmp_path):
    secret = patients.write(tmp_path / "guess", [row for row in ROWS if row.source == "east"])
    with holder(whole, "public", role="trainer") as trainer:
        for options in ({"source": "east", "label": "public"}, {"label": "secret"}):
            with pytest.raises(ApiError) as refusal:
                trainer.add("visits", secret, **options)
            assert refusal.value.status == 403
        assert not trainer.add("visits", secret, label="public", dry_run=True).notes


@pytest.mark.parametrize("shards", [3, "each"])
def test_a_source_that_becomes_secret_leaves_the_public_shards_at_once(registry, crew, shards):
    fill(registry, {"north": "public", "south": "public"}, shards=shards)
    assert registry.change_source("visits", "south", label="secret").erasure.reason == "relabel"
    with holder(registry, "public") as view, fresh_registry(crew) as twin:
        fill(twin, {"north": "public"}, shards=shards)
        assert view.weights("risk") == registry.weights("risk") == twin.weights("risk")
        fill(twin, {"south": "secret"}, shards=shards)
        registry.train("risk")
        assert registry.weights("risk") == twin.weights("risk")
