"""Sources, ids and digests, and what each purpose asks of a file."""

import hashlib
import struct

import pytest

from apple.data.options import ReadOptions
from apple.data.reading import read_objects
from apple.data.rows import BATCH_ROWS, arrow_schema
from apple.data.schema import Column, Schema
from apple.errors import DataError
from tests.apple.data.uploads import file, first_add, read

PLAIN = Schema(columns=[Column(name="x", type="number")], target="y", classes=["a", "b"])
NAMED = PLAIN.model_copy(
    update={"id_column": "id", "subject_column": "who", "source_column": "site"}
)


def column(name, *arguments, **options):
    return read(*arguments, **options)[name].to_pylist()


def test_the_digest_is_a_stored_format():
    upload = "who,n,c,d,gap,y\n17,1.5,é,1970-01-02,,a\n18,2,f,1970-01-03,1,b\n"
    fields = [
        (b"subject", b"17"),
        (b"target", b"a"),
        (b"x.c", "é".encode()),
        (b"x.d", struct.pack("<q", 86_400_000_000)),
        (b"x.n", struct.pack("<d", 1.5)),
    ]
    by_hand = b"".join(struct.pack("<I", len(part)) + part for field in fields for part in field)
    digest = first_add(upload, target="y", subject_column="who")["digest"][0].as_py()
    assert digest == hashlib.sha256(by_hand).digest()[:16]
    assert digest.hex() == "edc7a20198c80dde402d6711a1ffdc11"


def test_the_digest_covers_the_content_and_nothing_else():
    same = ["1,p,s,0,a", "2,p,t,-0.0,a"]
    different = ["1,q,s,0,a", "1,p,s,1,a", "1,p,s,,a", "1,p,s,0,b"]
    digests = column("digest", "\n".join(["id,who,site,x,y", *same, *different]), NAMED)
    assert digests[0] == digests[1]
    assert len(set(digests)) == 1 + len(different)


def test_a_later_column_changes_no_record_that_lacks_it():
    wider = PLAIN.extended(columns=(Column(name="w", type="category"),))
    before = column("digest", "x,y\n1,a", PLAIN)
    assert column("digest", "x,y\n1,a", wider) == before
    assert column("digest", "x,w,y\n1,,a", wider) == before
    assert column("digest", "x,w,y\n1,v,a", wider) != before


def test_duplicates_are_kept_and_numbered_within_their_file():
    files = [file("x,y\n" + "1,a\n" * (BATCH_ROWS + 1)), file("x,y\n1,a\n", "u.csv")]
    records = read(files, PLAIN)
    stem, ids = records["digest"][0].as_py().hex()[:20], records["id"].to_pylist()
    assert ids[:2] + ids[-2:] == [stem, f"{stem}-2", f"{stem}-{BATCH_ROWS + 1}", stem]


def test_a_duplicate_in_another_source_changes_no_id():
    schema = PLAIN.model_copy(update={"source_column": "site"})
    assert len(set(column("id", "site,x,y\ns,1,a\nt,1,a", schema))) == 1


def test_ids_are_text():
    upload = "id,who,site,x,y\n007,NA,s,1,a\n 7 ,7.0,s,1,a"
    assert column("id", upload, NAMED) == ["007", "7"]
    assert column("subject", upload, NAMED) == ["NA", "7.0"]


def test_an_id_that_a_float_may_have_rounded_is_refused():
    upload = '{"id": 1.2345678901234568e17, "who": 1, "site": 1, "x": 1, "y": "a"}'
    with pytest.raises(DataError, match="lost digits"):
        read(upload, NAMED)


@pytest.mark.parametrize("name", ["id", "who", "site", "y"])
def test_an_empty_id_or_target_is_refused_with_its_line(name):
    row = {"id": "2", "who": "p", "site": "s", "x": "1", "y": "a"} | {name: " "}
    with pytest.raises(DataError, match=f'line 3: column "{name}" is empty'):
        read(f"id,who,site,x,y\n1,p,s,1,a\n{','.join(row.values())}", NAMED)


def test_an_empty_target_of_a_regression_is_refused_with_its_line():
    with pytest.raises(DataError, match='line 3: column "y" is empty'):
        first_add("x,y\n1,0.5\n2,\n", target="y", task="regress")


def test_the_source_is_the_column_or_the_option_or_the_name():
    assert column("source", file("x,y\n1,a", "leeds.csv"), PLAIN) == ["leeds.csv"]
    assert column("source", file("x,y\n1,a", "leeds/part-0.csv"), PLAIN) == ["leeds"]
    assert column("source", "x,y\n1,a", PLAIN, source="s") == ["s"]
    assert column("source", "id,who,site,x,y\n1,p,s,1,a", NAMED) == ["s"]
    assert column("source", "id,who,x,y\n1,p,1,a", NAMED, source="t") == ["t"]
    with pytest.raises(DataError, match="Leave --source out"):
        read("id,who,site,x,y\n1,p,s,1,a", NAMED, source="t")
    with pytest.raises(DataError, match=r'no column "site".*--source'):
        read("id,who,x,y\n1,p,1,a", NAMED)


@pytest.mark.parametrize(
    "names",
    [
        ["data.csv", "data.csv"],
        ["/a/data.csv", "/b/data.csv"],
        ["d/1.csv", "d/1.csv"],
        ["d", "d/1"],
    ],
)
def test_files_of_one_name_are_one_source_only_on_request(names):
    files = [file("x,y\n1,a", name) for name in names]
    with pytest.raises(DataError, match=r"More than one file is named .*--source"):
        read(files, PLAIN)
    assert column("source", files, PLAIN, source="s") == ["s", "s"]
    assert len(read(files, PLAIN, purpose="predict")) == 2
    with_column = [file("id,who,site,x,y\n1,p,s,1,a", name) for name in names]
    assert column("source", with_column, NAMED) == ["s", "s"]


@pytest.mark.parametrize("name", ["", " ", ".", "/", " /1.csv"])
def test_a_file_with_no_name_needs_a_source(name):
    with pytest.raises(DataError, match=r"no name.*--source"):
        read(file("x,y\n1,a", name), PLAIN)
    assert column("source", file("x,y\n1,a", name), PLAIN, source="s") == ["s"]


@pytest.mark.parametrize(
    ("upload", "target"),
    [
        ("age,sex,smoker\n30,f,smoker\n40,m,non-smoker", "smoker"),
        ("age,smoker,ill\n30,smoker,yes\n40,non-smoker,no", "ill"),
        ("x,y\n1,y\n2,n", "y"),
    ],
)
def test_a_value_may_be_spelt_like_its_column(upload, target):
    assert first_add(upload, target=target)["line"].to_pylist() == [2, 3]


def test_a_class_that_is_spelt_like_the_target_makes_no_header_of_a_row():
    with pytest.raises(DataError, match="looks like data"):
        first_add("1,y\n2,n\n3,y", target="y")


def test_an_unknown_column_stops_only_an_add():
    upload = "x,w,y\n1,2,a"
    with pytest.raises(DataError, match=r'no column "w".*--ignore.*--add-column'):
        read(upload, PLAIN)
    assert read(upload, PLAIN, ignore=["W"]) == read("x,y\n1,a", PLAIN)
    assert column("x.x", upload, PLAIN, purpose="evaluate") == [1]


@pytest.mark.parametrize("purpose", ["add", "evaluate", "predict"])
def test_a_file_needs_every_feature(purpose):
    with pytest.raises(DataError, match='there is no column "x"'):
        read("w,y\n1,a", PLAIN, purpose=purpose)


@pytest.mark.parametrize("purpose", ["add", "evaluate"])
def test_unknown_classes_are_all_named_and_can_be_mapped(purpose):
    upload = "x,y\n1,a\n2,a.\n3,c"
    with pytest.raises(DataError, match=r'line 3: .*"a\.", "c".*--map-class OLD=NEW') as refusal:
        read(upload, PLAIN, purpose=purpose)
    assert ("--add-class" in str(refusal.value)) == (purpose == "add")
    mapped = column("digest", upload, PLAIN, {"map_class": {"a.": "a", "c": "b"}}, purpose)
    assert mapped == column("digest", "x,y\n1,a\n2,a\n3,b", PLAIN)


def test_a_class_is_spelt_as_the_schema_spells_it():
    schema = PLAIN.model_copy(update={"classes": ("0.0", "1")})
    assert column("target", "x,y\n1,0\n1,1.0", schema) == ["0.0", "1"]


def test_a_prediction_needs_only_the_features():
    assert column("id", "x\n5\n\n6", NAMED, purpose="predict") == ["1", "2"]
    assert column("id", "id,x,y\nk,5,unheard of", NAMED, purpose="predict") == ["k"]


@pytest.mark.parametrize("top", ["", "|1x3 Cross validator\n", "Census,\n,\n", "X,Y\n"])
def test_a_file_without_a_header_takes_its_names_from_the_option(top):
    assert column("x.x", f"{top}1, a\n2, b\n\n", PLAIN, {"columns": ["x", "y"]}) == [1, 2]


def test_a_first_row_with_a_gap_is_no_title():
    assert column("x.x", "a,\nb,2", PLAIN, {"columns": ["y", "x"]}) == [None, 2]


@pytest.mark.parametrize("purpose", ["add", "evaluate", "predict"])
@pytest.mark.parametrize("upload", ["1,a\n2,b", "?,a"])
def test_a_file_without_a_header_asks_for_the_option(purpose, upload):
    with pytest.raises(DataError, match="--columns"):
        read(upload, PLAIN, purpose=purpose)


def test_the_objects_of_a_request_read_as_a_file_would():
    records = read_objects([{"X": 1.5, "id": 7.0}, {"x": "2", "w": {}}, {}], NAMED, ReadOptions())
    assert records.schema == arrow_schema(NAMED)
    assert records.select(["id", "x.x"]).to_pydict() == {
        "id": ["7", "2", "3"],
        "x.x": [1.5, 2, None],
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"x": "forty"}, 'row 1: column "x" holds "forty"'),
        ({"x": [1]}, "not one plain value"),
        ({"x": 10**400}, "not a finite number"),
        ({"x": 1, "X": 2}, "name the same column"),
        ({"w": 1}, 'no column "x". The columns are "w". Add or rename it'),
        ({}, 'no column "x". The rows hold no values. Add or rename it'),
    ],
)
def test_a_bad_object_is_refused(row, message):
    with pytest.raises(DataError, match=message):
        read_objects([row], PLAIN, ReadOptions())
