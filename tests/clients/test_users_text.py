"""What users wrote stays text: in a spreadsheet, on a terminal, on a page and in a header."""

import csv
import io
import json
from html.parser import HTMLParser

import pytest

from apple_clients.cli.spreadsheets import as_csv
from apple_server.web.downloads import attachment

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@NOW()", "\t=1", "\r=1", " =1", "\uff1d1+1"]
MARKUP = "<i x='1'>[bold]:smile:\x1b]0;title\x07\x9b2J\u202e"


@pytest.mark.parametrize("text", FORMULAS)
def test_a_formula_is_marked_as_text(text):
    assert list(csv.reader(io.StringIO(as_csv([[text]]), newline=""))) == [[f"'{text}"]]


def test_any_other_value_is_written_as_it_is():
    row = ["-1", "+0.5", "-1e-3", "-", "<=50K", "a=b", "a\r=1", 'a,"b"', -0.5]
    assert list(csv.reader(io.StringIO(as_csv([row]), newline=""))) == [list(map(str, row))]


def test_a_name_cannot_end_its_header():
    header = attachment(b"", 'é/"a"\r\nb; c', 1, "onnx").headers["content-disposition"]
    assert header == "attachment; filename*=UTF-8''%C3%A9%2F%22a%22%0D%0Ab%3B%20c-1.onnx"


@pytest.mark.long
def test_every_command_shows_a_users_text_as_text(apple, client, tmp_path):
    path, out = tmp_path / "rows.jsonl", tmp_path / "out.csv"
    rows = [
        {"id": f"={n}{MARKUP}", "from": f"{n % 3}{MARKUP}", MARKUP: n, "y": f"={n % 2}{MARKUP}"}
        for n in range(30)
    ]
    path.write_text(json.dumps(rows))
    roles = "--target", "y", "--id-column", "id", "--source-column", "from"
    apple("add", "notes", path, *roles)
    apple("train", "risk", "--arch", "trees", "--shards", 1)
    client.change_model("risk", description=MARKUP)
    for command in (
        ("schema", "notes"),
        ("sources", "notes"),
        ("records", "notes"),
        ("lineage",),
        ("card", "risk"),
        ("predict", "risk", path),
        ("forget", "notes", "--source", f"0{MARKUP}", "--record", MARKUP, "--dry-run"),
    ):
        outcome = apple(*command)
        shown = outcome.out + outcome.err
        assert "smile" in shown, command
        assert not set(shown) & set("\x1b\x07\x9b\u202e"), command

    apple("predict", "risk", path, "-o", out)
    with out.open(newline="", encoding="utf-8") as written:
        assert {(row["id"][:2], row["class"][:2]) for row in csv.DictReader(written)} == {
            ("'=", "'=")
        }

    erasure = client.forget("notes", records=[rows[0]["id"]], reference="<i>[bold]:smile:")
    page, tags = client.receipt(erasure.id, html=True).decode(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page)
    assert "&lt;i&gt;[bold]" in page
    assert "i" not in tags
