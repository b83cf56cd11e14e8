"""The graph: what lights up, and how it folds."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import patients
from tests.support.browsing import NARROW
from tests.support.registry import eventually

pytestmark = pytest.mark.browser
BY_SOURCE = {"arch": "linear", "place_by": "source", "shards": "each", "slices": 1, "min_steps": 0}
LIT = "[data-tone]"


@pytest.fixture
def clinics(registry, tmp_path):
    lines = ["clinic,age,ward,day,outcome"] + [
        f"clinic-{number % 130:03},{row.age or ''},{row.ward},{row.day},{row.outcome}"
        for number, row in enumerate(patients.visits(260))
    ]
    (file := tmp_path / "clinics.csv").write_text("\n".join(lines))
    registry.add("clinics", file, target="outcome", source_column="clinic")
    registry.train("risk", **BY_SOURCE | {"shards": 20})


def test_a_selection_lights_what_feeds_it_and_what_it_feeds(registry, rows, open_tab, tmp_path):
    registry.add_visits([row for row in rows if row.source == "north"])
    registry.train("early", **BY_SOURCE)
    registry.add_visits([row for row in rows if row.source == "south"], label="secret")
    registry.train("late", **BY_SOURCE)
    registry.export("late", tmp_path / "late.onnx")
    tab = open_tab(registry.server)
    expect(tab.role("button", "source south")).to_contain_text("secret")

    tab.role("button", "source south").click()
    expect(tab.boxes(LIT)).to_have_text(
        ["south", re.compile("secret/"), "late:1", "late:1 as onnx"]
    )
    tab.role("button", "version early:1").click()
    tab.page.reload()
    expect(tab.boxes(LIT)).to_have_text(["north", "early:1", re.compile("internal/")])

    registry.forget("visits", sources=["south"])
    tab.page.reload()
    revoked = tab.boxes("[data-revoked=true]")
    expect(revoked).to_have_text([re.compile("secret/"), "late:1", "late:1 as onnx"])
    tab.field("Show revoked").uncheck()
    expect(revoked).to_have_count(0)


@pytest.mark.usefixtures("clinics")
def test_many_sources_fold_and_can_be_opened_and_searched_by_keyboard(tab):
    keyboard, one = tab.page.keyboard, tab.role("button", "source clinic-125 2 records")
    expect(tab.boxes()).to_have_count(10 + 2 + 1)
    tab.role("button", "Expand clinic-117").focus()
    keyboard.press("Enter")
    expect(tab.role("button", "clinic-117", exact=False).first).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        keyboard.press(key)
    expect(one).to_be_visible()

    tab.page.reload()
    tab.role("combobox", "Search the graph").fill("IC-12")
    for key in [*["ArrowDown"] * 5, "Enter"]:
        keyboard.press(key)
    expect(tab.boxes(LIT)).to_have_text(["clinic-125", re.compile(r"internal/\d+$"), "risk:1"])
    expect(one).to_be_in_viewport()
    assert "clinic-125" not in tab.remembered()
    assert tab.barriers() == []


@pytest.mark.usefixtures("clinics")
def test_the_grid_of_many_shards_scrolls_by_keyboard(registry, open_tab):
    registry.train("risk", shards=60)
    tab = open_tab(registry.server, viewport=NARROW)
    tab.go("/models/risk")
    grid = tab.role("region", "Stages of each shard")
    grid.focus()
    expect(grid.get_by_role("listitem").last).not_to_be_in_viewport()
    grid.press("End")
    expect(grid.get_by_role("listitem").last).to_be_in_viewport()
    assert tab.barriers() == []


@pytest.mark.usefixtures("clinics")
def test_the_graph_pans_and_zooms(tab):
    def frame():
        return tab.role("button", "version risk:1").bounding_box()

    assert tab.barriers() == []
    before, mouse = frame(), tab.page.mouse
    mouse.move(before["x"] + 50, before["y"] - 100)
    mouse.down()
    mouse.move(before["x"] + 10, before["y"] - 70, steps=4)
    mouse.up()
    moved = pytest.approx((before["x"] - 40, before["y"] + 30), abs=1)
    eventually(lambda: (frame()["x"], frame()["y"]) == moved)
    tab.press("Zoom in")
    eventually(lambda: frame()["width"] > 1.1 * before["width"])
