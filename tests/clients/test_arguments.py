from pathlib import Path

import click
import pytest

from apple.errors import DataError
from apple.recipe import RecipeChoices
from apple_clients.cli import pairs
from apple_clients.cli.documents import read_document


@pytest.mark.parametrize(
    ("typed", "classes", "meant"),
    [
        ("<=50K.=<=50K", (), ("<=50K.", "<=50K")),
        (">50K.=>50K", (), (">50K.", ">50K")),
        ("low=<=50K", (), ("low", "<=50K")),
        ("<=less", (), ("<", "less")),
        ("a=b=c", ("c",), ("a=b", "c")),
        ("a=b=c", ("b=c",), ("a", "b=c")),
        (r"a\=b=c", (), ("a=b", "c")),
    ],
)
def test_a_name_may_hold_an_equals_sign(typed, classes, meant):
    assert pairs.split("--map-class", typed, rights=lambda: classes) == meant


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["a=b=c"], 'can mean "a" = "b=c" or "a=b" = "c"'),
        (["a"], "on each side"),
        (["a="], "on each side"),
        (["a=b", "a=c"], 'both "b" and "c"'),
    ],
)
def test_an_unclear_pair_is_refused(typed, message):
    with pytest.raises(click.UsageError, match=message):
        pairs.mapping("--map-class", typed)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("content", ["shards = 3", '{"shards": 3}', '{"recipe": {"shards": 3}}'])
def test_a_recipe_is_read_however_it_was_saved(content, encoding):
    Path("recipe").write_text(content, encoding)
    assert read_document(Path("recipe"), RecipeChoices, "recipe") == RecipeChoices(shards=3)


@pytest.mark.parametrize(
    ("content", "message"),
    [("{shards: 3}", "not valid JSON.*line 1"), ("shard = 3", "shard: there is no such setting")],
)
def test_a_broken_recipe_says_where(content, message):
    Path("recipe").write_text(content)
    with pytest.raises(DataError, match=message):
        read_document(Path("recipe"), RecipeChoices, "recipe")


@pytest.mark.parametrize(
    "line",
    [
        "trian risk",
        "train",
        "train risk --shards many",
        "train risk --hidden wide",
        "train risk --slice-by day:weak",
        "forget visits",
        "forget visits --all-datasets --subject 7",
        "forget visits --subject 7 --received 01/02/2026",
        "lift visits",
        "erasures 1 --open",
        "source visits a.csv --expires 2099-01-01 --no-expiry",
        "token create t --role reader --clearance all,public",
        "predict risk rows.csv -o rows.csv",
        "token",
    ],
)
def test_wrong_arguments_give_a_problem_document_and_start_nothing(command, line):
    outcome = command(*line.split(), "--json", status=2)
    assert outcome.json["detail"] in outcome.err
    assert not Path("apple-home").exists()


def test_the_version_is_printed_in_both_forms(command):
    version = command("--version", "--json").json["version"]
    assert command("--version").out == f"apple {version}\n"
