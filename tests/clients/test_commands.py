import csv
import re
import shlex
from pathlib import Path

import httpx
import pytest

from apple.api.jobs import Finding
from apple_clients import Client


def test_add_hands_on_every_option(apple):
    rows = ["1|p1|north|1,5|03/04/2024|-9|x|sí", "2|p2|south|2,5|04/04/2024|3|y|non"]
    Path("rows.txt").write_text("\n".join(rows), "cp1252")
    options = """--columns id,who,site,dose,day,code,remark,ok --target ok --id-column id
        --subject-column who --source-column site --ignore remark --type code=category
        --missing code=-9 --map-class non=no --encoding cp1252 --delimiter '|' --decimal ,
        --date-order dmy --label secret --expires 2099-06-15 --task classify --kind table"""
    assert apple("add", "d", "rows.txt", *shlex.split(options), "--json").json["records"] == 2
    (first,) = apple("records", "d", "--subject", "p1", "--json").json["items"]
    assert (first["key"], first["target"]) == ("north/1", "sí")
    assert first["features"].pop("day").startswith("2024-04-03")
    assert first["features"] == {"dose": 1.5, "code": None}
    assert apple("records", "d", "--source", "south", "--json").json["items"][0]["target"] == "no"
    assert re.search("secret +1 +training +2099-06", apple("sources", "d").out)


def test_a_dry_run_adds_nothing(apple, visits):
    assert "Would add 60" in apple("add", "d", visits, "--target", "income", "--dry-run").out
    assert apple("datasets", "--json").json["items"] == []


def test_a_table_of_many_columns_must_name_its_text(apple, visits):
    refusal = apple("add", "d", visits, "--kind", "text", status=1).err
    assert "name the column that holds the text with --text-column" in refusal


def test_a_printed_schema_declares_another_dataset(apple, client, added, visits):
    apple("schema", "visits", "--add-class", "a=b", "--add-column", "x=y=number")
    Path("schema.json").write_text(apple("schema", "visits", "--json").out)
    apple("add", "copy", visits, "--schema", "schema.json")
    copy = client.schema("copy").schema_
    assert copy == client.schema("visits").schema_
    assert (copy.classes[-1], copy.columns[-1].name) == ("a=b", "x=y")


def test_options_of_train_override_its_recipe_file(apple, client, added):
    Path("recipe.toml").write_text("seed = 5\nepochs = 9\nbuckets = 16")
    options = """--recipe recipe.toml --epochs 1 --shards each --hidden 8,4 --optimizer sgd
        --learning-rate 0.01 --batch-size 16 --slice-by age:value --schema-version latest"""
    built = apple("train", "m", *options.split(), "--device", "cpu", "--json").json
    assert (built["version"], built["stages_trained"]) == (1, built["stages_total"])
    expected = {
        "seed": 5,
        "buckets": 16,
        "epochs": 1,
        "shards": "each",
        "hidden": (8, 4),
        "optimizer": "sgd",
        "learning_rate": 0.01,
        "batch_size": 16,
        "slice_by": {"column": "age", "unit": "value"},
    }
    assert client.model("m").recipe.model_dump(include=set(expected)) == expected


def test_json_is_the_rest_body_and_people_get_the_same_facts(apple, server, client, trained):
    client.forget("visits", subjects=["7"])
    client.create_token("nightly", "reader")
    cases = [
        ("datasets", "datasets", "income"),
        ("schema visits", "datasets/visits/schema", "ward"),
        ("sources visits", "datasets/visits/sources", "58"),
        ("records visits", "datasets/visits/records", "visits.csv/v0"),
        ("models", "models", "latest=2"),
        ("versions risk", "models/risk/versions", "revoked, see 2"),
        ("lineage", "lineage", "risk:2"),
        ("jobs", "jobs", "erase"),
        ("jobs 1", "jobs/1", "risk:1"),
        ("erasures", "forget", "done"),
        ("erasures 1", "forget/1", "Erased 2 records"),
        ("token list", "tokens", "nightly"),
    ]
    with httpx.Client(headers={"Authorization": f"Bearer {server.token}"}, trust_env=False) as http:
        for line, path, fact in cases:
            assert apple(*line.split(), "--json").json == http.get(f"{server.url}/v1/{path}").json()
            assert fact in apple(*line.split()).out


def test_records_stop_at_the_limit_and_go_on_from_the_cursor(apple, added):
    first = apple("records", "visits", "--limit", 45, "--json").json
    rest = apple("records", "visits", "--cursor", first["next_cursor"], "--json").json
    assert (len(first["items"]), len(rest["items"]), rest["next_cursor"]) == (45, 15, None)


def test_classes_with_a_full_stop_are_mapped_in_evaluate(apple, client, trained, visits):
    Path("test.csv").write_text(visits.read_text().replace("50K", "50K."))
    assert "--map-class" in apple("evaluate", "risk", "test.csv", status=1).err
    maps = ["--map-class", "<=50K.=<=50K", "--map-class", ">50K.=>50K"]
    accuracy = client.evaluate("risk", visits).accuracy
    assert apple("evaluate", "risk", "test.csv", *maps, "--json").json["accuracy"] == accuracy
    assert f"{accuracy:.4f}" in apple("evaluate", "risk", "test.csv", *maps).out


def test_predictions_are_written_in_full_as_csv(apple, trained, visits):
    answer = apple("predict", "risk", visits, "-o", "out.csv", "--json").json
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [(row["id"], row["class"], float(row["p(>50K)"])) for row in rows] == [
        (each["id"], each["class"], each["probabilities"][">50K"]) for each in answer["predictions"]
    ]
    assert apple("predict", "risk", visits, "-o", "-").out == Path("out.csv").read_text()
    assert "60 predictions by risk:1" in apple("predict", "risk", visits).out


def test_a_regression_predicts_values(apple, visits):
    apple("add", "d", visits, "--target", "age", "--task", "regress", "--id-column", "visit")
    apple("train", "m", "--arch", "linear", "--epochs", 1, "--shards", 1, "--device", "cpu")
    assert apple("predict", "m", visits, "-o", "-").out.startswith("id,value,version\nv0,")
    assert "RMSE" in apple("evaluate", "m", visits).out


def test_an_alias_is_set_downloaded_and_removed(apple, client, trained):
    apple("alias", "risk:1", "production")
    assert apple("download", "risk@production", "-o", "weights", "--json").json["version"] == 1
    assert Path("weights").read_bytes() == client.weights("risk")
    apple("alias", "risk", "production", "--remove")
    assert client.model("risk").aliases == {"latest": 1}


def test_a_revoked_version_gives_the_problem_document_and_no_file(apple, client, trained):
    client.forget("visits", subjects=["7"])
    problem = apple("download", "risk:1", "-o", "weights", "--json", status=1).json
    assert (problem["status"], problem["successor"]) == (410, 2)
    assert not Path("weights").exists()


def test_a_version_with_no_alias_gets_its_successor_on_request(apple, client, trained):
    client.train("risk", device="cpu", seed=1)
    assert "on request" in apple("forget", "visits", "--subject", "7", "--yes").out
    built = apple("successor", "risk:1", "--json").json
    assert client.version("risk:1").successor == built["version"]


def test_verify_fails_unless_every_stage_matches(apple, trained, monkeypatch):
    assert "risk:1 is verified" in apple("verify", "risk").out
    result = Client.result
    finding = Finding(label="internal", shard=0, slice=1, reason="built on another device")
    doubt = {"verified": False, "not_comparable": [finding]}
    monkeypatch.setattr(Client, "result", lambda *given: result(*given).model_copy(update=doubt))
    assert finding.reason in apple("verify", "risk", status=1).out
    assert apple("verify", "risk", "--json", status=1).json["verified"] is False


def test_a_source_asks_before_a_change_that_revokes_versions(apple, client, trained):
    source = ["source", "visits", "visits.csv"]
    for change in (["--label", "secret"], ["--expires", "2020-01-01"]):
        assert "would revoke risk:1" in apple(*source, *change, stdin="n\n", status=1).err
    assert "2099-06" in apple(*source, "--expires", "15 Jun 2099").out
    changed = apple(*source, "--label", "secret", "--json", stdin="y\n").json
    assert (changed["label"], changed["expires_at"][:10]) == ("secret", "2099-06-15")
    assert changed["erasure"]["revoked"][0]["version"] == 1
    assert apple(*source, "--no-expiry", "--json").json["expires_at"] is None


@pytest.mark.parametrize("second", ["B/data/one.csv", "B/data/other.csv"])
def test_files_or_folders_of_one_name_are_not_merged_in_silence(apple, visits, second):
    for name in ("A/data/one.csv", second):
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(visits.read_text())
    paths = ["A/data/one.csv", second] if "one" in second else ["A/data", "B/data"]
    add = ["add", "d", *paths, "--target", "income", "--dry-run"]
    assert "would be one source" in apple(*add, status=1).err
    apple(*add, "--source-column", "ward")


def test_a_token_has_the_clearances_that_it_was_given(apple):
    cases = {"a": "public,secret", "b": "all"}
    for name, clearance in cases.items():
        apple("token", "create", name, "--role", "reader", "--clearance", clearance)
    listed = {each["name"]: each for each in apple("token", "list", "--json").json["items"]}
    assert [listed[name]["clearances"] for name in cases] == [["public", "secret"], "all"]
    assert "public, secret" in apple("token", "list").out


def test_a_token_is_printed_alone_and_works_until_it_is_revoked(apple, monkeypatch):
    token = apple("token", "create", "other", "--role", "admin").out.strip()
    monkeypatch.setenv("APPLE_TOKEN", token)
    apple("token", "revoke", "other")
    assert apple("datasets", "--json", status=1).json["status"] == 401


@pytest.mark.parametrize("name", ["[/bold] [red]x", ":smile:", "a\x1b[2Jb"])
def test_a_users_text_is_neither_markup_nor_a_command_to_the_terminal(apple, visits, name):
    shown = name.replace("\x1b", r"\x1b")
    assert shown in apple("add", "d", visits, "--target", "income", "--source", name).out
    assert shown in apple("sources", "d").out
    assert shown in apple("add", "d", name, status=1).err
