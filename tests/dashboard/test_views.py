"""Every view, empty and full, in light and dark and on a phone."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.support import patients
from tests.support.browsing import NARROW
from tests.support.registry import ROW, SMALL
from tests.support.sites import RECIPE, federation, of

pytestmark = pytest.mark.browser
EMPTY = {
    "/lineage": "Nothing to trace yet",
    "/models": "No model yet",
    "/data": "No data yet",
    "/upload": "Drop files here",
    "/jobs": "Nothing has been trained",
    "/train": "no data to train on",
    "/sites": "No site yet",
    "/impact": "No model to measure",
    "/forget": "nobody to forget yet",
    "/requests": "No request yet",
    "/privacy": "Nothing has been spent",
    "/log": "Nothing has happened yet",
    "/nowhere": "leads nowhere",
}
FULL = {
    "/lineage/source:1": "Feeds",
    "/models": "private, ε 3",
    "/models/risk/2": "reused",
    "/models/risk/1": "Version 2 took its place",
    "/models/risk/2/compare": "Erased, and no longer known",
    "/models/risk/2/card": "Erasures applied",
    "/models/risk/2/predict": "Try a prediction",
    "/models/risk-student": "Teachersrisk:2",
    "/models/joint": "withheld until a site has answered",
    "/data": "patient",
    "/data/wards": "held-out",
    "/jobs": "distillation",
    "/jobs/2": "Job 2: training",
    "/train/wards": "Architecture",
    "/sites": "offline",
    "/impact/risk": "Training to forget it",
    "/impact/risk-student": "Choose a model that has a version",
    "/forget": "Look up",
    "/requests": "for north",
    "/requests/1": "Rebuilt without the data",
    "/requests/1/receipt": "What became of each copy",
    "/requests/2": "Sites that were asked",
    "/privacy/risk": "Loss threshold",
    "/log": "erasure.accepted",
}


@pytest.fixture(scope="module")
def full(crew, tmp_path_factory):
    folder = tmp_path_factory.mktemp("full")
    with federation(crew, folder) as registry:
        registry.add_visits(patients.visits(120), dataset="wards")
        held_out = [replace(row, source="held-out") for row in patients.visits(60, 1, 500)]
        registry.add_visits(held_out, dataset="wards", evaluation=True)
        registry.add_visits(patients.visits(60, 2, 900), dataset="pool", label="public")
        registry.train("risk", "wards", **SMALL)
        registry.forget("wards", subjects=["patient-17"])
        registry.distill("risk", "pool", epochs=1)
        registry.export("risk-student", folder / "student.onnx")
        registry.impact("risk", most_sources=1)
        registry.audit("risk", references=0)
        registry.set_budget("wards", 8)
        registry.train("private", "wards", epsilon=3, epochs=1)
        for name in ("north", "south"):
            registry.invite(name, of(name), dataset="visits").start().up()
        registry.add_visits(of("east"))
        registry.train("joint", "visits", **RECIPE)
        registry.switch_off("north")
        registry.http("POST", "/forget", json={"dataset": "visits", "subjects": ["patient-1"]})
        yield registry


def barriers_in(tab, views):
    found = {}
    for view, text in views.items():
        tab.go(view)
        tab.shows(text)
        found[view] = tab.barriers()
    return {view: barriers for view, barriers in found.items() if barriers}


def test_an_empty_view_teaches_the_next_step(tab):
    assert barriers_in(tab, EMPTY) == {}


@pytest.mark.parametrize(
    "screen",
    [{}, {"viewport": NARROW, "color_scheme": "dark"}],
    ids=["wide and light", "narrow and dark"],
)
def test_a_full_view_has_no_barrier(full, open_tab, screen):
    assert barriers_in(open_tab(full.server, **screen), FULL) == {}


def test_sites_and_privacy_show_the_registry_s_figures(full, open_tab):
    tab = open_tab(full.server)
    tab.go("/sites")
    row = tab.role("row", "north").get_by_role("cell")
    expect(row.nth(2)).to_have_text("request 2")
    expect(row.nth(3)).to_have_text(str(RECIPE["site_rounds"]))
    tab.go("/privacy/risk")
    meter = tab.role("meter", "Budget of wards")
    assert meter.evaluate("one => [one.value, one.max]") == [full.ledger("wards").epsilon, 8]
    expect(tab.role("img", "Members found").locator("polyline")).to_have_count(2)


def test_a_model_predicts_downloads_and_takes_an_alias(full, open_tab):
    tab, version = open_tab(full.server), full.version("risk")
    tab.go("/models/risk")
    rebuilt = len({s.id for s in version.stages} - {s.id for s in full.version("risk:1").stages})
    expect(tab.page.locator(".cell-grid [data-fate=rebuilt]")).to_have_count(rebuilt)
    expect(tab.page.locator(".cell-grid [data-fate=kept]")).to_have_count(9 - rebuilt)
    tab.field("Alias").fill("live")
    tab.press("Point it at version 2")
    expect(tab.role("row", "risk:2")).to_contain_text("@live")

    tab.press("Download")
    with tab.page.expect_download() as download:
        tab.press("Save the file")
    assert download.value.path().read_bytes() == full.weights("risk")

    tab.role("link", "Predict").click()
    for name, value in ROW.items():
        tab.field(name).fill(str(value))
    tab.press("Predict")
    (expected,) = full.predict("risk", [ROW]).predictions
    expect(tab.role("row", expected.class_)).to_contain_text(
        f"{100 * expected.probabilities[expected.class_]:.1f}"
    )


def test_a_model_that_waits_for_a_site_says_that_only_a_part_answered(full, open_tab):
    tab = open_tab(full.server)
    tab.go("/models/joint/1/predict")
    tab.press("Predict")
    expect(tab.role("region", "The answer")).to_contain_text("Only some of its stages answered")
    expect(tab.role("button", "Download")).to_have_count(0)


def test_a_dry_run_does_not_spare_what_only_the_sites_can_tell(full, open_tab):
    tab = open_tab(full.server)
    tab.go("/forget")
    tab.field("Subject’s id").fill("nobody-here")  # noqa: RUF001
    tab.press("Look up")
    tab.shows("Only the sites can tell")
    expect(tab.boxes("[data-tone=warn]")).to_have_text(
        ["north", "south", "internal/cohort-0", "joint:1"]
    )
    expect(tab.page.locator(".box[data-tone] [data-fate=kept]")).to_have_count(0)
    assert tab.barriers() == []


def test_a_budget_is_set_in_the_row_of_its_dataset(tab, registry, rows):
    registry.add_visits(rows)
    tab.go("/privacy")
    tab.press("Set a budget")
    tab.field("Budget of visits").fill("2.5")
    tab.press("Save")
    expect(tab.role("meter", "Budget of visits")).to_have_attribute("max", "2.5")
    assert registry.ledger("visits").budget.epsilon == 2.5


def test_a_study_is_started_from_its_view(tab, registry, rows):
    registry.fit(rows, shards=1, slices=1)
    tab.go("/impact")
    tab.refusals.add(409)
    tab.press("Measure the impact")
    expect(tab.role("alert")).to_contain_text("has no evaluation set")
    registry.add_visits(patients.visits(40, 1, 500), source="held-out", evaluation=True)
    tab.press("Measure the impact")
    expect(tab.role("region", "Impact of each source").get_by_role("row")).to_have_count(1 + 3)


def test_the_theme_is_kept_and_a_phone_has_a_menu(registry, open_tab):
    tab = open_tab(registry.server, viewport=NARROW)
    tab.press("Menu")
    tab.press("Switch between light and dark")
    tab.role("link", "Sites").click()
    tab.page.reload()
    tab.shows("No site yet")
    expect(tab.page.locator("html")).to_have_css("color-scheme", "dark")
