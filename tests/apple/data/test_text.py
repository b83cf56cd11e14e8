"""Labelled text and documents, however their files were saved."""

import gzip
import json
import unicodedata
from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from apple.data.options import ReadOptions, SchemaHints
from apple.data.reading import File, check_hints, read_objects
from apple.data.schema import Column, Schema
from apple.errors import DataError, SchemaError
from tests.apple.data.uploads import (
    content,
    file,
    first_add,
    parquet,
    picture,
    propose,
    read,
    xlsx,
    zipped,
)

MESSAGES = ['Café, at "ten"?', "NA", "two\nlines, here", "007", "", "Total"]
ROWS = [{"message": text, "label": "ab"[place % 2]} for place, text in enumerate(MESSAGES)]
CSV = 'message,label\n"Café, at ""ten""?",a\nNA,b\n"two\nlines, here",a\n007,b\n,a\nTotal,b\n'
PLAY = "ROMEO:\nThe café,  or not?\n\nNURSE:\n  Madam!\n \n\nROMEO:\nThe café,  or not?\n"
SPEECHES = ["ROMEO:\nThe café,  or not?", "NURSE:\n  Madam!", "ROMEO:\nThe café,  or not?"]
DOCUMENTS = Schema(kind="text", task="generate")
PARAGRAPHS = {"split": "paragraphs"}


def texts(records):
    return records["text"].to_pylist()


@pytest.mark.parametrize(
    "upload",
    [
        file(CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        file(CSV.encode("cp1252")),
        file("\n".join(map(json.dumps, ROWS)), "t.jsonl"),
        file(parquet(pa.Table.from_pylist(ROWS)), "t.parquet"),
        file(xlsx(one=[list(ROWS[0]), *(list(row.values()) for row in ROWS)]), "t.xlsx"),
    ],
)
def test_labelled_text_is_literal_in_every_format(upload):
    records = first_add(upload, kind="text", target="label")
    assert texts(records) == MESSAGES
    assert content(records) == content(first_add(CSV, kind="text", target="label"))


def test_the_text_is_the_column_that_is_left_or_named():
    upload = "id,who,stars,title,body\n1,p,1.5,Hm,Too long\n2,q,4.5,Oh,Fine\n"
    roles, notes = {"target": "stars", "id_column": "id", "subject_column": "who"}, []
    with pytest.raises(SchemaError, match="holds the text with --text-column"):
        propose(upload, kind="text", **roles)
    assert propose(upload, kind="text", ignore=["title"], **roles).text_column == "body"

    schema = propose(upload, notes=notes, text_column="Body", **roles)
    assert (schema.kind, schema.task, schema.ignored) == ("text", "regress", ("title",))
    assert 'ignored the columns "title"' in notes[0]
    (row, _) = read(upload, schema).to_pylist()
    assert [row[name] for name in ("id", "subject", "target", "text")] == [
        "1",
        "p",
        1.5,
        "Too long",
    ]
    with pytest.raises(SchemaError, match='--text-column is "title"'):
        check_hints(schema, SchemaHints(text_column="title"))


@pytest.mark.parametrize(("header", "options"), [("text\n", {}), ("body\n", {}), ("", None)])
def test_one_column_of_documents_keeps_its_commas_and_line_breaks(header, options):
    upload = header + 'One, two\nthree; four\n"five\n\nsix, seven"\neight\n'
    records = first_add(upload, {"columns": ["x"]} if options is None else {}, kind="text")
    assert texts(records) == ["One, two", "three; four", "five\n\nsix, seven", "eight"]


def test_lines_of_a_quoted_text_may_look_like_rows():
    notes = []
    upload = 'y,text\na,"Hello\nworld, hi"\nb,"Bye\nall, now"\n'
    assert texts(first_add(upload, notes=notes, kind="text", target="y"))[0] == "Hello\nworld, hi"
    (note,) = notes
    assert "line 2 and perhaps others: quotes join lines" in note


def test_rows_with_no_text_are_kept_and_counted():
    notes = []
    upload = file('{"text": "a"}\n{"text": " "}\n{"text": null}\n', "t.jsonl")
    assert texts(first_add(upload, notes=notes, kind="text")) == ["a", "", ""]
    assert notes == ["t.jsonl: rows whose text is empty: 2"]


def test_texts_never_become_classes_because_columns_were_named_in_the_wrong_order():
    upload, options = "ham\tsee you at ten\nspam\twin a prize now\n", {"columns": ["text", "y"]}
    with pytest.raises(SchemaError, match="Check the order of --columns"):
        propose(upload, options, kind="text", target="y")
    assert len(propose(upload, options, text_column="text", target="y").classes) == 2


def test_a_first_text_never_becomes_the_name_of_its_column():
    with pytest.raises(SchemaError, match="looks like a text, not like a header"):
        propose("Ann lives in Leeds\nBo does not\n", kind="text")


@pytest.mark.parametrize(("value", "offered"), [("see you at {}", True), ("ward{}", False)])
def test_a_table_of_nothing_but_free_text_is_offered_the_kind_text(value, offered):
    notes = []
    rows = "".join(f"{n % 2},{value.format(n)}\n" for n in range(9))
    propose("y,x\n" + rows, notes=notes, target="y")
    assert any("--kind text" in note for note in notes) == offered


@pytest.mark.parametrize("options", [{}, PARAGRAPHS])
@pytest.mark.parametrize(
    "saved",
    [
        PLAY.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAY.replace("\n", "\r").encode("cp1252"),
        PLAY.encode("utf-16"),
        PLAY.encode("utf-16-be"),
        unicodedata.normalize("NFD", "\n\n" + PLAY.rstrip()).encode(),
        gzip.compress(PLAY.encode(), mtime=0),
    ],
)
def test_a_document_is_the_same_however_it_was_saved(saved, options):
    records = first_add(file(saved, "play.txt"), options, kind="text")
    assert texts(records) == (SPEECHES if options else [PLAY.strip()])
    assert content(records) == content(read(file(PLAY, "play.txt"), DOCUMENTS, options))


def test_a_piece_keeps_its_id_when_the_file_is_edited_above_it():
    ids = read(file(PLAY, "play.txt"), DOCUMENTS, PARAGRAPHS)["id"].to_pylist()
    edited = read(file("Prologue\n\n" + PLAY, "play.txt"), DOCUMENTS, PARAGRAPHS)
    assert len(set(ids)) == 3
    assert edited["id"].to_pylist()[1:] == ids
    asked = read(file(PLAY, "play.txt"), DOCUMENTS, {"split": "lines"}, "predict")
    assert asked["id"].to_pylist() == [f"play.txt:{line}" for line in (1, 2, 4, 5, 8, 9)]


def test_a_folder_or_a_zip_has_a_record_for_each_file_of_text():
    word = zipped({"[Content_Types].xml": "<a/>", "word/document.xml": "<b/>"})
    members = {"a.txt": '{"not": "a table"}', "c/b.md": "x,y\n1,2", "empty.txt": " \n"}
    members |= {"p.png": picture(np.zeros((2, 2), np.uint8)), "w.docx": word}
    folder = [file(data, f"notes/{name}") for name, data in members.items()]
    for upload in (folder, file(zipped(members), "notes")):
        notes = []
        records = first_add(upload, notes=notes, kind="text")
        assert records.select(["source", "id", "text", "target"]).to_pylist() == [
            {"source": "notes", "id": name, "text": members[name], "target": None}
            for name in ("a.txt", "c/b.md")
        ]
        assert all(name in notes[0] for name in ("empty.txt", "p.png", "w.docx"))
    with pytest.raises(DataError, match="no plain text"):
        read(file(word, "w.docx"), DOCUMENTS)


def test_a_long_file_is_offered_a_split():
    notes = []
    assert len(first_add(file(PLAY * 4000, "all.txt"), notes=notes, kind="text")) == 1
    assert "--split paragraphs" in notes[0]
    short = partial(file, name="play.txt", record_characters=30)
    assert len(read(short(PLAY), DOCUMENTS, PARAGRAPHS)) == 3
    with pytest.raises(DataError, match=r"line 3: .* many characters, and the limit is 30"):
        read(short("a\n\n" + "b" * 31), DOCUMENTS, PARAGRAPHS)


def test_what_does_not_fit_text_is_refused_with_the_remedy():
    play, labelled = file(PLAY, "play.txt"), propose(CSV, kind="text", target="label")
    with pytest.raises(SchemaError, match="for documents, pass --kind text"):
        propose(play)
    with pytest.raises(DataError, match='records need "who"'):
        read(play, Schema(kind="text", task="generate", subject_column="who"))
    with pytest.raises(DataError, match="--split is for plain text"):
        read(CSV, labelled, PARAGRAPHS)
    with pytest.raises(DataError, match="read as a table"):
        read("text\nhi\n", DOCUMENTS, PARAGRAPHS)
    with pytest.raises(SchemaError, match="no target and no classes"):
        propose(CSV, task="generate", target="label")
    with pytest.raises(SchemaError, match="generate is for text"):
        propose("x,y\n1,a\n2,b\n", kind="table", task="generate", target="y")
    with pytest.raises(SchemaError, match="no other features"):
        labelled.extended(columns=(Column(name="age", type="number"),))


def test_a_classifier_is_asked_with_rows_or_with_lines():
    schema = propose(CSV, kind="text", target="label")
    asked = read_objects([{"text": " a\r\nb "}, {"Message": "c"}], schema, ReadOptions())
    assert texts(asked) == ["a\nb", "c"]
    assert texts(read(file('a,"b\nc', "m.txt"), schema, {"split": "lines"}, "predict"))[0] == 'a,"b'
    with pytest.raises(DataError, match='no column "message"'):
        read_objects([{"body": "a"}], schema, ReadOptions())


def test_the_public_sets(shared_data):
    upload = File.at(shared_data / "sms-spam/SMSSpamCollection")
    sms = first_add(upload, {"columns": ["label", "text"]}, kind="text", target="label")
    assert Counter(sms["target"].to_pylist()) == {"ham": 4827, "spam": 747}
    path = shared_data / "tinyshakespeare/input.txt.gz"
    speeches = texts(first_add(File.at(path), PARAGRAPHS))
    assert len(speeches) == 7222
    assert " ".join(speeches).split() == gzip.decompress(path.read_bytes()).decode().split()
