"""After a forget, the browser's profile holds nothing of what was forgotten."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from benchmarks.browser import launching
from tests.support import patients
from tests.support.browsing import WIDE, Tab

pytestmark = pytest.mark.browser
PERSON, SOURCE, VALUE = "person-7f3a91", "clinic-c41d08", "ward-e95b26"


def files_with(folder, text):
    spellings = [text.encode(), text.encode("utf-16-le")]
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if any(map(path.read_bytes().__contains__, spellings))]


def forget(tab):
    for button in ("Look up", "Forget…", "Forget for good"):
        tab.press(button)
    tab.role("link", "Open the receipt").click()
    tab.shows("What became of each copy")


def test_nothing_that_was_typed_or_shown_stays(browser, registry, rows, tmp_path):
    registry.fit(rows[:100])
    theirs = [row.but(patient=PERSON, ward=VALUE) for row in rows[100:105]]
    file, profile = patients.write(tmp_path / SOURCE, theirs + rows[105:]), tmp_path / "profile"
    launch = browser.browser_type.launch_persistent_context
    with closing(launch(profile, viewport=WIDE, **launching())) as context:
        tab = Tab(context, registry.server.url)
        tab.go(f"token={registry.server.token}")
        tab.shows("At a glance")
        tab.go("/upload/visits")
        tab.page.locator("[type=file]").set_input_files(file)
        tab.press("Add 20 records")
        tab.shows("Added to visits")
        tab.go("/models/risk/1/predict")
        tab.field("ward").fill(VALUE)
        tab.press("Predict")
        tab.shows("risk:1 says")
        tab.go("/data/visits")
        tab.shows(SOURCE)

        tab.go("/forget")
        tab.field("Subject’s id").fill(PERSON)  # noqa: RUF001
        forget(tab)
        tab.go("/lineage")
        tab.role("combobox", "Search the graph").fill(SOURCE)
        tab.page.keyboard.press("Enter")
        tab.role("link", "Forget this source…").click()
        forget(tab)

        while "upload" not in tab.page.url:
            tab.page.go_back()
            expect(tab.page.locator("[aria-busy=true]")).to_have_count(0)
            typed = tab.page.locator("input").evaluate_all("all => all.map(one => one.value)")
            kept = repr([tab.page.content(), typed, tab.remembered()])
            assert [text for text in (PERSON, SOURCE, VALUE) if text in kept] == []
        assert tab.faults == []

    assert files_with(profile, "/requests/2/receipt"), "the profile keeps the history"
    assert [files_with(profile, text) for text in (PERSON, SOURCE, VALUE)] == [[], [], []]
