"""Taking rows out of a file never changes how another row is read, except into a refusal.

The twin is given the file without the forgotten rows, so the guarantee rests on this.
"""

import random
from itertools import combinations

import pytest

from apple.data.schema import Column, Schema
from apple.errors import DataError
from tests.apple.data.uploads import first_add, read

SCHEMA = Schema(
    columns=[
        Column(name="n", type="number", missing=["-9", "1"]),
        Column(name="d", type="date", missing=["31/12/9999", "12/31/9999"]),
        Column(name="c", type="category"),
    ],
    target="y",
    classes=["a", "b"],
    id_column="id",
)
NUMBERS = [b"7.524", b"7,524", b"3,5", b"3.5", b"1.234,5", b"1,234.5", b"1.234.567", b"4"]
DATES = [b"01/02/2024", b"31/01/2024", b"01/31/2024", b"2024-01-02"]
TEXTS = [b"word", b"2,5", b"2.5", "café".encode(), "café".encode("cp1252"), b"K\xf6ln"]
# Each theme is a few cells that bear on one choice, so that small files hold their combinations.
THEMES = {
    "decimal mark": (NUMBERS, [b""], [b"word"]),
    "declared gaps": ([b"-9,0", b"-9.0", b"1,000", b"7,524", b"3,5", b"3.5"], [b""], [b"word"]),
    "numbers as categories": ([b"3,5", b"3.5", b"4"], [b""], [b"2,5", b"2.5"]),
    "date order": ([b"4"], [*DATES, b"31/12/9999", b"12/31/9999"], [b"word"]),
    "encoding": ([b"4"], [b""], TEXTS[3:]),
    "quotes": ([b"4"], [b""], [b'"whole"', b'"open', b'shut"', b'"some" more', b'"a ""b"""']),
    "all at once": (NUMBERS, DATES, TEXTS),
}


def reading(rows, delimiter):
    """Each record by its id, or nothing if the file is refused."""
    lines = [
        delimiter.join(b'"%s"' % cell if delimiter in cell else cell for cell in row)
        for row in [(b"id", b"n", b"d", b"c", b"y"), *rows]
    ]
    try:
        records = read(b"\n".join(lines), SCHEMA).drop_columns("line").to_pylist()
    except DataError:
        return {}
    return {record["id"]: record for record in records}


@pytest.mark.parametrize("theme", THEMES)
def test_no_row_decides_how_another_is_read(theme):
    chance, compared = random.Random(theme), 0
    for _ in range(60):
        delimiter = chance.choice([b",", b";", b"\t"])
        rows = [(b"r%d" % row, *map(chance.choice, THEMES[theme]), b"a") for row in range(3)]
        if whole := reading(rows, delimiter):
            for kept in (*combinations(rows, 1), *combinations(rows, 2)):
                part = reading(kept, delimiter)
                assert part == {id: whole[id] for id in part}, (delimiter, rows, kept)
                compared += len(part)
    assert compared > 15


def test_one_decimal_comma_does_not_make_thousands_of_the_rest():
    upload = "kg,y\n" + "7.524,a\n" * 500 + '"3,5",b\n'
    with pytest.raises(DataError, match=r"line 2: .*7\.524 or 7524.*--decimal"):
        first_add(upload, target="y")
    assert first_add(upload, {"decimal": ","}, target="y")["x.kg"][0].as_py() == 7524


@pytest.mark.parametrize(
    ("cells", "option", "remark"),
    [
        (["1.234", "0,5"], {"decimal": ","}, "decimal commas"),
        (["1,234", "0.5"], {"decimal": "."}, "decimal points"),
        (["01/02/2024", "31/01/2024"], {"date_order": "dmy"}, "the day first"),
    ],
)
def test_what_other_rows_settled_is_told_once(cells, option, remark):
    upload, inferred, named = f"x;y\n{cells[0]};a\n{cells[1]};b", [], []
    records = first_add(upload, notes=inferred, target="y")
    assert records == first_add(upload, option, named, target="y")
    assert [remark in note for note in inferred] == [True]
    assert named == []
