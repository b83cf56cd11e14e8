import re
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
        assert "The training should take about" in outcome.out
    assert client.dataset("visits").records == 60


@pytest.mark.parametrize("extra", [[], ["--yes"]])
def test_an_id_that_matches_nothing_is_kept_out_until_it_is_lifted(apple, added, extra):
    outcome = apple("forget", "visits", "--subject", "07", *extra, stdin="y\n")
    assert outcome.out.startswith("Nothing matched, so nothing was erased.")
    assert 'No match for 1 subject: "07"' in outcome.out
    Path("late.csv").write_text("visit,patient,age,ward,income\nv99,07,19,east,<=50K\n")
    assert apple("add", "visits", "late.csv", "--json").json["left_out"] == 1
    assert "Nothing was lifted" in apple("lift", "visits", "--subject", "7").out
    assert "Lifted 1 tombstone" in apple("lift", "visits", "--subject", "07").out
    assert apple("add", "visits", "late.csv", "--json").json["records"] == 1


def test_a_request_is_found_by_its_reference_and_its_deadline(apple, added):
    terms = ["--reference", "T-1", "--received", "3 Mar 2020", "--deadline", "20.03.2020 12:00"]
    assert "OVERDUE" in apple("forget", "visits", "--subject", "7", *terms, "--yes").out
    apple("retire", "visits", "--record", "v0", "--reference", "T-2", "--yes")
    (late,) = apple("erasures", "--overdue", "--json").json["items"]
    assert (late["received_at"], late["deadline"]) == (
        "2020-03-03T00:00:00Z",
        "2020-03-20T12:00:00Z",
    )
    assert "done, overdue" in apple("erasures", "--reference", "T-1").out
    assert "T-1" not in apple("erasures", "--reference", "T-2").out
    assert apple("erasures", "--open", "--json").json["items"] == []


def test_a_list_with_references_is_an_erasure_each_and_one_retraining(apple, client, trained):
    rows = "subject,reference,received\n007,T-1,14/03/2026\n7,T-2,01/03/2026\nnobody,T-3,\n"
    Path("list.csv").write_text(rows)
    outcome = apple("forget", "visits", "--from-file", "list.csv", stdin="y\n")
    assert "Would erase 4 records" in outcome.err
    assert "Filed 3 requests, of which 2 matched" in outcome.out
    assert 'No match for 1 subject: "nobody"' in outcome.out
    filed = sorted(client.erasures(), key=lambda erasure: erasure.id)
    assert [(each.reference, each.records) for each in filed] == [
        ("T-1", 2),
        ("T-2", 2),
        ("T-3", 0),
    ]
    assert f"{filed[1].received_at:%F}" == "2026-03-01"
    assert all(re.search(rf"{each.id} +{each.reference}", outcome.out) for each in filed)
    assert client.version("risk").version == 2


def test_a_successor_that_scores_worse_is_an_alert(apple, client, visits):
    header, *rows = visits.read_text().splitlines()
    for name, sign in (("high", ">"), ("low", "<")):
        Path(name).write_text("\n".join([header, *(row for row in rows if sign in row)]))
    ids = ["--id-column", "visit", "--ignore", "patient"]
    apple("add", "d", "high", "low", "--target", "income", *ids)
    assert "for evaluation" in apple("add", "d", visits, "--evaluation").out
    recipe = "--arch linear --shards 1 --slices 1 --epochs 40 --learning-rate 0.1 --device cpu"
    trained = apple("train", "m", *recipe.split()).out
    accuracy = apple("evaluate", "m", "--json").json["accuracy"]
    assert accuracy == client.evaluate("m", visits).accuracy
    assert re.search(rf"evaluation set of 60 records:\s+accuracy +{accuracy:.4f}", trained)
    assert "ALERT: " in apple("forget", "d", "--source", "high", "--yes").out
    assert "ALERT: " in apple("erasures").out


def test_a_list_and_options_are_erased_together(apple, client, trained):
    Path("list.csv").write_text("Subject\n007\nnobody\nNA\n007\n", "utf-16")
    outcome = apple("forget", "visits", "--from-file", "list.csv", "--record", "v3", "--yes")
    assert "Erased 5 records" in outcome.out
    assert 'No match for 1 subject: "nobody"' in outcome.out
    assert {each.subject for each in client.records("visits")} & {"007", "7", "NA"} == {"7"}


def test_retired_data_may_come_back(apple, added, visits):
    assert apple("retire", "visits", "--record", "v0", "--yes", "--json").json["reason"] == "retire"
    assert "Added 1 record " in apple("add", "visits", visits).out


def test_datasets_that_cannot_be_searched_are_named_in_the_plan_and_the_answer(apple, added):
    Path("plain.csv").write_text("a,kind\n1,x\n2,y\n")
    apple("add", "plain", "plain.csv", "--target", "kind")
    Path("list.csv").write_text("subject,reference\n7,T-1\n")
    for named in (["--from-file", "list.csv"], ["--subject", "nobody"]):
        outcome = apple("forget", "--all-datasets", *named, stdin="y\n")
        for shown in (outcome.err, outcome.out):
            assert "Not searched, for lack of a subject column: plain." in shown
    assert "for lack of a subject column: plain." in apple("trace", "--subject", "7").out
    assert "Not searched" not in apple("trace", "--source", "plain.csv").out
