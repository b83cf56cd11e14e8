"""A refusal's remedy can be followed in the browser."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_a_refusal_names_the_field_that_mends_it(tab, registry, tmp_path):
    rows = [f"0{day}/03/2024,{'ab'[day % 2]}" for day in range(1, 9)]
    (file := tmp_path / "visits.csv").write_text("\n".join(["seen --target,outcome", *rows]))
    tab.refusals.add(422)
    tab.go("/upload")
    tab.page.locator("[type=file]").set_input_files(file)
    expect(tab.role("alert")).to_contain_text("Say which with “Order of dates” dmy or")
    expect(tab.role("alert")).to_contain_text('"seen --target"')
    tab.field("Order of dates").select_option("dmy")
    tab.field("Missing values").fill("seen --target=08/03/2024")
    tab.field("Renamed classes").fill("a=home\nb = stay")
    tab.field("Dataset").fill("visits")
    expect(tab.role("button", "Add 8 records")).to_be_enabled()
    assert tab.barriers() == []
    tab.press("Add 8 records")
    tab.shows("Added to visits")
    assert registry.dataset("visits").schema_.classes == ("home", "stay")
    days = [record.features["seen --target"] for record in registry.records("visits")]
    assert set(days) == {None, *(f"2024-03-0{day}T00:00:00" for day in range(1, 8))}


def test_a_file_that_was_corrected_can_be_chosen_again(tab, tmp_path):
    file, picker = tmp_path / "visits.csv", tab.page.locator("[type=file]")
    tab.refusals.add(422)
    tab.go("/upload")
    file.write_text("age,outcome\n")
    picker.set_input_files(file)
    expect(tab.role("alert")).to_be_visible()
    expect(picker).to_have_value("")  # a browser tells of no choice that changes nothing
    file.write_text("age,outcome\n30,home\n70,stay\n")
    picker.set_input_files(file)
    expect(tab.role("button", "Add 2 records")).to_be_enabled()


def test_a_flag_with_no_field_is_said_to_be_the_command_line_s(tab):
    problem = {"detail": "Raise --epsilon, or add --rebuild. See `apple train --shards`."}
    tab.refusals.add(409)
    tab.page.route("**/v1/models*", lambda route: route.fulfill(status=409, json=problem))
    tab.go("/models")
    expect(tab.role("alert")).to_have_text(
        "Raise “Epsilon”, or add --rebuild. See apple train --shards. "
        "(--rebuild: on the command line)"
    )
