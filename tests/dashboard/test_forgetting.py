"""From a file to a receipt, with no terminal."""

import json
import re
from base64 import b64decode, b64encode

import pytest
from playwright.sync_api import expect

from apple.api.tuning import Forgets, Overheads
from apple.proof.envelopes import verify_receipt
from tests.server.conftest import paused
from tests.server.test_tuning import keep
from tests.support import patients
from tests.support.registry import SMALL

pytestmark = pytest.mark.browser
PERSON = "patient-17"


def cells(within, fate):
    return within.locator(f":is(.strip, .cell-grid) .cell[data-fate={fate}]")


def test_upload_train_look_up_dry_run_forget_and_receipt(tab, registry, rows, tmp_path, crew):
    page = tab.page
    tab.role("link", "Add data").click()
    tab.drop(patients.write(tmp_path / "visits.csv", rows))
    tab.shows("No column is the subject’s id")  # noqa: RUF001
    expect(tab.field("Use of day")).to_have_value("date")
    tab.field("Dataset").fill("visits")
    tab.field("Column of the subject").select_option("patient")
    expect(tab.field("Use of patient")).to_have_value("subject_column")
    tab.field("Use of visit").select_option("id_column")
    expect(tab.field("Use of visit")).to_have_value("id_column")
    assert tab.barriers() == []
    assert list(registry.datasets()) == []
    tab.press("Add 120 records")

    tab.role("link", "Train a model").click()
    for label, value in {"Model": "risk", "Shards": "3", "Slices": "4", "Epochs": "2"}.items():
        tab.field(label).fill(value)
    tab.press("Train")
    expect(tab.role("link", "Open risk:1")).to_be_visible()
    expect(tab.role("img", "Training loss").locator("circle")).to_have_count(12)
    schema = registry.dataset("visits").schema_
    assert (schema.target, schema.subject_column, schema.id_column) == (
        "outcome",
        "patient",
        "visit",
    )

    plan = registry.forget("visits", subjects=[PERSON], dry_run=True)
    tab.role("link", "Forget").click()
    page.get_by_label("Subject’s id").fill(PERSON)  # noqa: RUF001
    tab.press("Look up")
    tab.shows(f"Retrains{plan.stages_trained} of 12")
    tab.shows(f"Destroyscheckpoint ({plan.stages_destroyed})")
    expect(cells(page, "doomed")).to_have_count(plan.stages_destroyed)
    expect(tab.boxes("[data-tone=bad]")).to_have_text(["visits.csv", re.compile("/"), "risk:1"])
    assert tab.barriers() == []
    tab.press("Forget…")
    assert tab.barriers() == []
    assert list(registry.erasures()) == []

    with paused(crew.trainers[crew.device("auto")]):
        tab.press("Forget for good")
        expect(cells(page, "destroyed")).to_have_count(plan.stages_destroyed)
        tab.shows("its successor is being built")
        expect(tab.role("link", "Open the receipt")).to_have_count(0)
    expect(cells(page.locator(".cell-grid").locator(".."), "rebuilt")).to_have_count(
        plan.stages_trained
    )
    expect(cells(tab.role("region", "The graph"), "rebuilt")).to_have_count(plan.stages_trained)
    assert PERSON not in {record.subject for record in registry.records("visits")}

    tab.role("link", "Open the receipt").click()
    tab.shows("Your browser has checked the signature")
    with page.expect_download() as download:
        tab.press("Signed file")
    signed = verify_receipt(download.value.path().read_text(), registry.receipt_key().public_key)
    assert signed.receipt.records == sum(row.patient == PERSON for row in rows) > 0
    tab.shows(signed.receipt.summary)
    assert PERSON not in tab.remembered() + repr(tab.addresses) + page.content()


def test_an_edit_drops_the_dry_run_and_each_id_of_a_list_gets_a_request(tab, registry, rows):
    registry.fit(rows)
    tab.go("/forget")
    tab.role("radio", "List").check()
    tab.field("Ids, one to a line").fill("patient-3")
    tab.press("Look up")
    expect(tab.role("button", "Forget…")).to_be_visible()
    tab.field("Ids, one to a line").fill(f"{PERSON}\n\n Doe, Jane \n{PERSON}\n")
    expect(tab.role("button", "Forget…")).to_have_count(0)

    tab.page.get_by_text("Reference and deadline").click()
    tab.field("Received").fill("2020-01-01")
    tab.field("Deadline").fill("2020-01-31")
    tab.press("Look up")
    tab.shows('no record has: "Doe, Jane".')
    tab.press("Forget…")
    expect(tab.role("dialog")).to_contain_text('no record has: "Doe, Jane".')
    tab.press("Forget for good")
    expect(tab.page.get_by_text("ended late")).to_have_count(2)
    assert [one.status for one in registry.erasures()] == ["no_match", "done"]
    assert "patient-3" in {record.subject for record in registry.records("visits")}


def test_a_source_is_forgotten_from_the_graph_and_a_refusal_is_explained(tab, registry, rows):
    registry.fit(rows)
    tab.page.reload()
    tab.role("button", "source north").click()
    tab.role("link", "Forget this source…").click()
    tab.page.get_by_text("Reference and deadline").click()
    tab.field("Reference").fill("ticket north")
    tab.refusals.add(422)
    tab.press("Look up")
    expect(tab.role("alert")).to_contain_text("Give another reference")
    tab.field("Reference").fill("ticket 7")
    for button in ("Look up", "Forget…", "Forget for good"):
        tab.press(button)
    expect(tab.role("link", "Open the receipt")).to_be_visible()
    assert {source.name for source in registry.sources("visits")} == {"south", "east"}
    assert "north" not in tab.remembered() + repr(tab.addresses)


def test_a_forget_needs_no_pointer_and_a_stray_enter_destroys_nothing(tab, registry, rows):
    def enter_at(button):
        target = tab.role("button", button, exact=True)
        target.wait_for()
        for _ in range(5):
            if not target.evaluate("one => one.matches(':focus')"):
                keyboard.press("Tab")
        expect(target).to_be_focused()
        keyboard.press("Enter")

    keyboard = tab.page.keyboard
    registry.fit(rows)
    tab.go("/forget")
    tab.field("Subject’s id").fill(PERSON)  # noqa: RUF001
    keyboard.press("Enter")
    expect(tab.role("region", "Dry run").get_by_role("heading")).to_be_focused()
    enter_at("Forget…")
    expect(tab.role("button", "Cancel")).to_be_focused()
    keyboard.press("Enter")
    expect(tab.page.locator("dialog")).to_have_count(0)
    assert list(registry.erasures()) == []
    enter_at("Forget…")
    enter_at("Forget for good")
    expect(tab.role("link", "Open the receipt")).to_be_visible()


def test_an_estimate_says_what_it_covers(tab, registry, rows):
    def look_up():
        tab.page.reload()
        tab.role("radio", "List").check()
        tab.field("The ids are of").select_option("records")
        tab.field("Ids, one to a line").fill(rows[0].visit)
        tab.press("Look up")
        return expect(tab.role("region", "Dry run"))

    registry.add_visits(rows)
    tab.go("/forget")
    look_up().to_contain_text("There is no estimate of its time")
    registry.train("risk", device="cpu", **SMALL | {"shards": 1, "slices": 1})
    registry.execute("UPDATE stage SET seconds = 120")
    look_up().to_contain_text("Trains for2 minThat time is the training’s alone")  # noqa: RUF001
    overheads = [Overheads(device="cpu", kind="table", request=60)]
    keep(registry.home, forgets=Forgets(overheads=overheads, start=0))
    look_up().to_contain_text("Takes about3 minThat is on an idle registry.")


def test_a_note_keeps_the_case_of_a_name_and_is_repeated_before_the_forget(tab, registry, rows):
    registry.fit([row for row in rows if row.source == "north"])
    tab.go("/forget/source:1")
    tab.page.reload()
    tab.press("Look up")
    tab.press("Forget…")
    expect(tab.role("dialog")).to_contain_text("risk:1 loses all its records")


def test_a_receipt_that_was_changed_on_the_way_is_called_so(tab, registry, rows):
    registry.add_visits(rows)
    envelope = json.loads(registry.receipt(registry.forget("visits", subjects=[PERSON]).id))
    changed = b64decode(envelope["payload"]).replace(b"(owner)", b"someone")
    forged = envelope | {"payload": b64encode(changed).decode()}
    tab.page.route("**/v1/forget/1/receipt", lambda route: route.fulfill(json=forged))
    tab.go("/requests/1/receipt")
    expect(tab.role("alert")).to_contain_text("The signature does not match")
