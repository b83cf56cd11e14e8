"""The schema that a first upload suggests."""

import pytest

from apple.data.schema import Column
from apple.errors import DataError, SchemaError
from tests.apple.data.uploads import file, first_add, propose, read


def with_feature(cells):
    return "x\ty\n" + "".join(f"{cell}\t{row % 2}\n" for row, cell in enumerate(cells))


def with_target(labels):
    return "x\ty\n" + "".join(f"1\t{label}\n" for label in labels)


@pytest.mark.parametrize(
    ("cells", "type"),
    [
        (["1", "2.5", "?", "None"], "number"),
        (["2024-01-31", "", "1 Feb 2024"], "date"),
        (["None", ">7", "Norm"], "category"),
        (["08123", "10115"], "category"),
        (["250.83", "276", "8", "428", "414", "V57", "E909"], "category"),
        (["10.0.0.1", "10.0.0.2"], "category"),
        (["9th", "11th"], "category"),
        (["", ""], "category"),
    ],
)
def test_a_column_gets_the_type_of_its_values(cells, type):
    assert propose(with_feature(cells), target="y").columns == (Column(name="x", type=type),)


@pytest.mark.parametrize(
    "cells",
    [["1", "2", "forty"], ["1", "2", "O5"], ["2024-01-31"] * 2 + ["soon"], ["", "", "5 kg"]],
)
def test_a_stray_value_does_not_make_a_category_in_silence(cells):
    with pytest.raises(DataError, match=f'line 4: column "x" holds "{cells[2]}".*--type'):
        propose(with_feature(cells), target="y")
    hinted = propose(with_feature(cells), target="y", types={"X": "category"})
    assert hinted.columns[0].type == "category"


def test_a_declared_gap_is_kept_for_later_files():
    schema = propose(with_feature([1, 2, "absent"]), {"missing": {"X": ["absent"]}}, target="y")
    assert read(with_feature(["absent", 3]), schema)["x.x"].to_pylist() == [None, 3]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["10", "1.0", "2", "1", "-1", "10", "2", "2"], ("-1", "1", "2", "10")),
        (["stage 10", "Stage 2", "mild"], ("mild", "Stage 2", "stage 10")),
        (["a", "A"], ("A", "a")),
        (["0.5", "1"], ()),
        (["1200", "950", "430"], ()),
        ([*range(30)] * 2, ()),
    ],
)
def test_text_or_a_few_whole_numbers_are_classes_in_their_natural_order(labels, classes):
    schema = propose(with_target(labels), target="y")
    assert (schema.task, schema.classes) == ("classify" if classes else "regress", classes)


def test_the_task_can_be_named():
    records = first_add(with_target([0, 1]), target="y", task="regress")
    assert records["target"].to_pylist() == [0.0, 1.0]


def test_classes_come_from_all_files_of_the_upload():
    files = [file(with_target("a")), file(with_target("b"), "u.csv")]
    assert propose(files, target="y").classes == ("a", "b")
    with pytest.raises(SchemaError, match=r'the class "a".*--schema'):
        propose(files[:1], target="y")


def test_classes_that_look_like_one_must_be_merged_or_vouched_for():
    upload = with_target(["no", "yes", "yes."])
    with pytest.raises(SchemaError, match=r'--map-class "yes\.=yes"'):
        propose(upload, target="y")
    assert propose(upload, {"map_class": {"yes.": "yes"}}, target="y").classes == ("no", "yes")
    assert len(propose(upload, {"map_class": {"yes.": "yes."}}, target="y").classes) == 3


def test_a_gap_is_no_class_unless_the_user_says_so():
    with pytest.raises(DataError, match=r"line 3: .*--map-class NA=NA"):
        propose(with_target(["EU", "NA"]), target="y")
    schema = propose(with_target(["EU", "NA"]), {"map_class": {"NA": "NA"}}, target="y")
    assert read(with_target(["NA"]), schema)["target"].to_pylist() == ["NA"]


@pytest.mark.parametrize("hints", [{}, {"target": "z"}, {"target": "y", "ignore": ["z"]}])
def test_a_missing_or_misspelt_name_lists_the_columns(hints):
    with pytest.raises(SchemaError, match='The columns are "x", "y"'):
        propose(with_target("ab"), **hints)


def test_a_feature_that_looks_like_an_id_is_pointed_out():
    notes = []
    propose("visit_id,age,y\n1,30,a\n2,40,b\n", notes=notes, target="y")
    assert [note.split(",")[0] for note in notes] == ['column "visit_id" looks like an id']


@pytest.mark.parametrize(
    ("upload", "target"),
    [
        ("63,1.5,a\n41,2.5,b\n", "y"),
        ("0,5,1\n1,7,0\n", "1"),
        ("ham\thi\nspam\tx\nham\tyo\n", "spam"),
    ],
)
def test_a_first_row_of_data_is_not_taken_for_a_header(upload, target):
    with pytest.raises(DataError, match=r"line 1: this looks like data.*--columns"):
        propose(upload, target=target)


@pytest.mark.parametrize("header", ["0,1", "2023,2024"])
def test_numbered_columns_and_years_are_names(header):
    first, target = header.split(",")
    assert propose(f"{header}\n0.5,1.5\n0.7,2.5\n", target=target).columns[0].name == first
