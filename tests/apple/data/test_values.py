"""Numbers, dates and categories are read right, or not at all."""

from datetime import datetime

import pytest

from apple.data.rows import BATCH_ROWS
from apple.data.schema import Column, Schema
from apple.errors import DataError
from tests.apple.data.uploads import read


def values(type, cells, delimiter="\t", missing=(), **options):
    schema = Schema(
        columns=[Column(name="x", type=type, missing=missing)], target="y", classes=["a", "b"]
    )
    text = "".join(f"{cell}{delimiter}a\n" for cell in cells)
    return read(f"x{delimiter}y\n{text}", schema, options)["x.x"].to_pylist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["63.0", "63", ".7", "+1e3", "\u22122"], [63, 63, 0.7, 1000, -2]),
        (["1.234"], [1.234]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["", "?", "NA", "None", "nan"], [None] * 5),
    ],
)
def test_numbers_are_read_as_their_file_writes_them(cells, expected):
    assert values("number", cells) == expected


def test_a_file_with_semicolons_and_decimal_commas_needs_no_option():
    assert values("number", ["1.234", "0,5", "1.234,5"], ";") == [1234, 0.5, 1234.5]


def test_a_value_far_down_the_file_settles_the_decimal_mark():
    assert values("number", ["1,234"] * BATCH_ROWS + ["0,5"])[0] == 1.234


@pytest.mark.parametrize(("cell", "delimiter"), [("1,234", "\t"), ("1.234", ";")])
def test_an_ambiguous_number_needs_the_decimal_option(cell, delimiter):
    with pytest.raises(DataError, match=r"t\.csv, line 3: .*--decimal"):
        values("number", ["5", cell], delimiter)
    assert values("number", [cell], delimiter, decimal=cell[1]) == [1.234]


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999", "forty", "1_000", "0x10", "2,5"])
def test_what_is_not_a_finite_number_is_refused_with_its_line(cell):
    with pytest.raises(DataError, match=f'line 4: column "x" holds "{cell}"'):
        values("number", ["1.5", "3.5", cell])


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-04T14:05",
        "2024/3/4 14:05:00",
        "2024-03-04T15:05:00+01:00",
        "2024-03-04 14:05:00.000Z",
        "04.03.2024 14:05",
        "4 Mar 2024 2:05 PM",
        "March 4, 2024, 2:05pm",
    ],
)
def test_one_moment_has_many_spellings(cell):
    assert values("date", [cell]) == [datetime(2024, 3, 4, 14, 5)]


def test_an_ambiguous_date_needs_the_order_option():
    with pytest.raises(DataError, match=r'line 2: .*"01/02/2024".*--date-order'):
        values("date", ["01/02/2024"])
    assert values("date", ["01/02/2024"], date_order="dmy") == [datetime(2024, 2, 1)]
    assert values("date", ["01/02/2024"], date_order="mdy") == [datetime(2024, 1, 2)]


@pytest.mark.parametrize("cell", ["2024-02-30", "31/01/24", "45321", "01/31/2024"])
def test_a_doubtful_date_is_refused_with_its_line(cell):
    with pytest.raises(DataError, match=f'line 4: column "x" holds "{cell}"'):
        values("date", ["30/01/2024", "31/01/2024", cell])


def test_categories_keep_what_tells_them_apart():
    cells = ["None", "007", "7", "7.0", "70", "1E5", "no", "No", "?"]
    assert values("category", cells) == ["None", "007", "7", "7", "70", "1E5", "no", "No", None]


def test_a_category_that_is_a_number_follows_the_decimal_mark():
    assert values("category", ["250,83", "V57"], ";") == ["250.83", "V57"]


def test_a_declared_gap_is_missing_however_the_number_is_spelt():
    assert values("number", ["-9", "-9,0", "9,5"], missing=["-9"]) == [None, None, 9.5]
