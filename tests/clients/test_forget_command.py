from pathlib import Path

import pytest


@pytest.mark.parametrize(("answer", "reason"), [("", "no terminal"), ("n\n", "not yes")])
def test_nothing_is_erased_without_a_yes(apple, client, added, answer, reason):
    outcome = apple("forget", "visits", "--subject", "7", "--json", stdin=answer, status=1)
    assert "Would erase 2 records" in outcome.err
    assert reason in outcome.json["detail"]
    assert client.dataset("visits").records == 60


def test_a_piped_yes_erases_and_leaves_one_document_on_stdout(apple, client, trained):
    erasure = apple("forget", "visits", "--subject", "7", "--json", stdin="y\n").json
    assert (erasure["status"], erasure["records"]) == ("done", 2)
    assert client.version("risk").version == 2


def test_a_dry_run_asks_nothing_and_erases_nothing_even_with_yes(apple, client, trained):
    for extra in ([], ["--yes"]):
        outcome = apple("forget", "--all-datasets", "--subject", "7", "--dry-run", *extra)
        assert "Would erase 2 records" in outcome.out
        assert "risk:1" in outcome.out
    assert client.dataset("visits").records == 60


@pytest.mark.parametrize("extra", [[], ["--yes"]])
def test_an_id_that_matches_nothing_is_never_called_erased(apple, added, extra):
    outcome = apple("forget", "visits", "--subject", "07", *extra)
    assert outcome.out.startswith("Nothing matched, so nothing was erased.")
    assert 'No match for 1 subject: "07"' in outcome.out


def test_a_list_and_options_are_erased_together(apple, client, trained):
    Path("list.csv").write_text("Subject\n007\nnobody\nNA\n007\n", "utf-16")
    outcome = apple("forget", "visits", "--from-file", "list.csv", "--record", "v3", "--yes")
    assert "Erased 5 records" in outcome.out
    assert 'No match for 1 subject: "nobody"' in outcome.out
    assert {each.subject for each in client.records("visits")} & {"007", "7", "NA"} == {"7"}


def test_retired_data_may_come_back(apple, added, visits):
    assert apple("retire", "visits", "--record", "v0", "--yes", "--json").json["reason"] == "retire"
    assert "Added 1 record " in apple("add", "visits", visits).out
