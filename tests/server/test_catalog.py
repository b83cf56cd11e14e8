"""Tags, search, aliases, diffs and cards. Each test has a model of its own in one registry."""

from datetime import UTC, datetime, timedelta

import pytest
from markdown_it import MarkdownIt

from apple_clients import ApiError, Client
from apple_server.catalog.markdown import paragraphs, table
from tests.support import patients
from tests.support.registry import SMALL, fresh_registry
from tests.support.residue import places_of

RECIPE = SMALL | {"arch": "linear", "hidden": (), "shards": 2, "slices": 2, "device": "cpu"}


@pytest.fixture(scope="module")
def registry(crew):
    with fresh_registry(crew) as shared:
        yield shared


@pytest.fixture
def name(request):
    """For the test's dataset, and for its model."""
    return request.node.name[5:60]


def add(registry, name, source, count, first=0, **options):
    rows = [row.but(source=source) for row in patients.visits(count, seed=first, first=first)]
    registry.add_visits(rows, dataset=name, **options)
    return rows


def two_versions(registry, name):
    rows = add(registry, name, "north", 40)
    registry.train(name, name, **RECIPE)
    add(registry, name, "south", 10, first=100)
    registry.train(name, device="cpu")
    return rows


def holder(registry, name, role, clearances=None):
    return Client(registry.server.url, registry.create_token(name, role, clearances).token)


def refusal(call, *arguments, **options):
    with pytest.raises(ApiError) as caught:
        call(*arguments, **options)
    return caught.value.status


def test_a_change_keeps_what_it_leaves_out_and_the_log_keeps_no_text(registry, name):
    two_versions(registry, name)
    registry.change_model(name, description="Risk", tags={"team": "icu", "oops": "Jane Roe"})
    registry.change_model(name, tags={"oops": None}, alert_margin=0)
    registry.change_version(f"{name}:1", description="First", tags={"checked": ""})

    model = registry.model(name)
    assert (model.description, model.tags, model.alert_margin) == ("Risk", {"team": "icu"}, 0)
    listed = [(version.description, version.tags) for version in registry.versions(name)]
    assert listed == [("", {}), ("First", {"checked": ""})]
    assert refusal(registry.change_model, name, tags={f"t{n}": "" for n in range(100)}) == 422

    registry.forget(name, sources="south")  # which empties the write-ahead log
    assert not places_of("Jane Roe", registry.home)


def test_search_finds_by_words_tags_dataset_and_status(registry, name):
    two_versions(registry, name)
    registry.create_model("Straße-zürich", name)
    registry.change_model(name, description="Für ÄRZTE, 100% sure", tags={"équipe": "icu"})
    registry.change_version(f"{name}:1", description="Baseline", tags={"round": "1"})
    registry.change_version(f"{name}:2", tags={"round": "2"})
    registry.forget(name, sources="south")

    def models(*text, **search):
        return [model.name for model in registry.search_models(*text, dataset=name, **search)]

    def versions(*text, **search):
        return [found.version for found in registry.search_versions(*text, dataset=name, **search)]

    assert models() == [name, "Straße-zürich"]
    assert models("icu ärzte") == models("%") == models(tags={"équipe": None}) == [name]
    assert models("ZÜRICH") == ["Straße-zürich"]
    assert models("ärzte zürich") == models(tags={"équipe": "ic"}) == []
    assert versions("baseline") == versions(tags={"round": "1"}) == [1]
    assert (versions(status="ready"), versions(status="revoked")) == ([3, 1], [2])
    assert versions(model="Straße-zürich") == []

    search = {"json": {"model": name, "tags": {"round": None}}}
    first = registry.http("POST", "/versions/search?limit=1", **search).json()
    rest = registry.http("POST", f"/versions/search?cursor={first['next_cursor']}", **search).json()
    assert [found["version"] for found in first["items"] + rest["items"]] == [2, 1]


def test_only_an_admin_or_a_forget_moves_a_protected_alias(registry, name):
    rows = two_versions(registry, name)
    with holder(registry, "ann", "trainer") as ann:
        ann.alias(f"{name}:1", "live", reason="Passed review")
        assert refusal(ann.alias, f"{name}:1", "live", protected=True) == 403
        registry.alias(f"{name}@live", "live", protected=True)
        assert refusal(ann.alias, f"{name}:2", "live") == 403
        assert refusal(ann.alias, f"{name}:1", "live", protected=False) == 403
        assert refusal(ann.remove_alias, name, "live") == 403
        assert refusal(registry.alias, f"{name}:2", "latest", protected=True) == 422

        registry.forget(name, subjects=rows[0].patient)
        live = ann.resolve_alias(name, "live")
        assert (live.version, live.status, live.protected) == (3, "ready", True)

        registry.remove_alias(name, "live", reason="Withdrawn")
        assert refusal(ann.resolve_alias, name, "live") == 404
        assert refusal(ann.alias, name, "live") == 403
        registry.alias(name, "live", protected=False)
        ann.remove_alias(name, "live")

    history = list(registry.alias_history(name, "live"))[::-1]
    assert [(c.action, c.former, c.version, c.by, c.cause, c.reason) for c in history] == [
        ("moved", None, 1, "ann", "request", "Passed review"),
        ("protected", 1, 1, "(owner)", "request", None),
        ("moved", 1, 3, "(registry)", "erasure", None),
        ("removed", 3, None, "(owner)", "request", "Withdrawn"),
        ("moved", None, 4, "(owner)", "request", None),
        ("unprotected", 4, 4, "(owner)", "request", None),
        ("removed", 4, None, "ann", "request", None),
    ]
    latest = [(c.version, c.cause) for c in registry.alias_history(name, "latest")]
    assert latest == [(4, "erasure"), (2, "training"), (1, "training")]


def test_the_fast_reads_are_never_stale(registry, name, no_training):
    rows = two_versions(registry, name)
    with holder(registry, "poller", "reader") as poller:
        assert poller.resolve_alias(name, "latest").status == "ready"
        assert poller.version(name).digest
        with no_training():
            erasure = registry.forget(name, subjects=rows[0].patient, wait=False)
            assert poller.resolve_alias(name, "latest").status == "revoked"
            revoked = poller.version(name)
            assert (revoked.status, revoked.digest) == ("revoked", None)
            assert {s.digest for s in revoked.stages if s.state != "clean"} == {None}
        registry.wait_for_erasure(erasure)
        assert poller.resolve_alias(name, "latest").version == 3
        registry.revoke_token("poller")
        assert refusal(poller.resolve_alias, name, "latest") == 401


def test_a_version_reads_the_same_by_every_way_to_it(registry, name, monkeypatch):
    two_versions(registry, name)
    registry.change_version(name, description='"quoted" \0 \\ 😀', tags={"a": "{}"})
    small = registry.version(name)
    assert (small.description, small.tags) == ('"quoted" \0 \\ 😀', {"a": "{}"})
    assert abs(datetime.now(UTC) - small.created_at) < timedelta(minutes=30)
    assert next(registry.versions(name)).model_dump() == small.model_dump(exclude={"stages"})
    monkeypatch.setattr("apple_server.models.routes.STAGES_WITHOUT_A_THREAD", 1)
    assert registry.version(f"{name}:2") == small


def test_a_diff_tells_of_records_stages_recipe_and_scores(registry, name):
    add(registry, name, "held-out", 20, first=500, evaluation=True)
    two_versions(registry, name)
    registry.train(name, device="cpu", shards=3)

    def shares(side):
        return [(share.source, share.records) for share in side]

    grown = registry.diff(f"{name}:1", f"{name}:2")
    assert (grown.data.shared, shares(grown.data.gained)) == (40, [("south", 10)])
    assert grown.data.lost == grown.recipe == []
    old, new = registry.version(f"{name}:1"), registry.version(f"{name}:2")
    shared = len({stage.id for stage in old.stages} & {stage.id for stage in new.stages})
    assert (grown.stages.shared, grown.stages.rebuilt) == (shared, 4 - shared)
    (accuracy,) = (metric for metric in grown.metrics if metric.name == "accuracy")
    assert (accuracy.before, accuracy.after) == (old.scores.accuracy, new.scores.accuracy)

    wider = registry.diff(f"{name}:2", name)
    assert [(s.name, s.before, s.after) for s in wider.recipe] == [("shards", 2, 3)]
    assert (wider.stages.added, wider.stages.dropped) == (2, 0)

    registry.forget(name, sources="south")
    erased = registry.diff(f"{name}:3", name)
    assert shares(erased.data.lost) == [(None, 10)]
    assert {metric.before for metric in erased.metrics} == {None}


def test_cards_and_diffs_show_only_what_the_caller_is_cleared_for(registry, name):
    add(registry, name, "held-out", 20, first=500, evaluation=True)
    add(registry, name, "north", 40)
    registry.train(name, name, **RECIPE)
    add(registry, name, "informants", 17, first=100, label="secret")
    registry.train(name, device="cpu")

    whole = registry.card(name).markdown
    assert "| informants | secret | 17 |" in whole
    assert f"| accuracy | {registry.version(name).scores.accuracy:.4f} |" in whole
    with holder(registry, "intern", "trainer", "internal") as intern:
        part, diff = intern.card(name).markdown, intern.diff(f"{name}:1", name)
        assert refusal(intern.change_model, name, description="Mine") == 403
        assert refusal(intern.alias, name, "live") == 403
    assert "| north | internal | 40 |" in part
    for hidden in ("informants", "secret", "| 57 |", "accuracy", registry.version(name).digest):
        assert hidden in whole
        assert hidden not in part
    assert (diff.data.gained, diff.stages.added, diff.metrics) == ([], 0, [])

    erasure = registry.forget(name, sources="informants")
    revoked = registry.card(f"{name}:2").markdown
    assert "informants" not in revoked
    assert "accuracy" not in revoked
    assert f"| {erasure.id} | forget |" in registry.card(name).markdown
    assert not places_of("informants", registry.home)


@pytest.mark.parametrize(
    "text",
    [
        "<b>bold</b> &amp; ![image](x.png) [link](y) `code` *a* _b_ ~~c~~ a|b back\\slash",
        "# heading",
        "1. item",
        "- item",
        "---",
        "> quote",
        "[name]: target",
    ],
)
def test_what_users_wrote_stays_text_in_a_card(text):
    renderer = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    _, paragraph, _ = renderer.parse("\n\n".join(paragraphs(f"    {text}\n")))
    _, cell = (t for t in renderer.parse(table(["a"], [[text]])) if t.type == "inline")
    for inline in (paragraph, cell):
        assert [(part.type, part.content) for part in inline.children] == [("text", text)]
