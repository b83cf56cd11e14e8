"""However a table was saved, its records are the same."""

import gzip
import json
import pickle
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from apple.data.reading import File
from apple.data.rows import BATCH_ROWS, arrow_schema
from apple.errors import DataError
from tests.apple.data.uploads import content, file, first_add, parquet, propose, read, xlsx

NAMES = ["id", "city", "pay", "seen", "smokes", "y"]
ROWS = [
    [7, "Zürich", 1234.5, date(2024, 1, 31), True, 1],
    [8, "St John's", 0.1, date(2024, 2, 1), False, 0],
    [9, None, None, None, True, 1],
]
CLEAN = """\
id,city,pay,seen,smokes,y
7,Zürich,1234.5,2024-01-31,true,1
8,St John's,0.1,2024-02-01,false,0
9,,,,true,1
"""
HINTS = {"target": "y", "id_column": "id"}
OBJECTS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAVED = {
    "gzip": gzip.compress(CLEAN.encode()),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.replace("'", "\u2019").encode("cp1252"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n  \n") + ",,,,,\n",
    "title": "Visits in 2024,,,,,\n\n# Exported, as is\n" + CLEAN,
    "excel's separator line": "sep=|\n" + CLEAN.replace(",", "|"),
    "german": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.50"'),
    "thousands spaces": CLEAN.replace("1234.5", "1\u202f234.5"),
    "exponents": CLEAN.replace("0.1", "1e-1").replace(",1\n", ",1.000e+00\n"),
    "day first": CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "01/02/2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "2/1/2024"),
    "spelt gaps": CLEAN.replace("9,,,,", "9,NA,NaN,?,"),
    "capitals": CLEAN.replace(",".join(NAMES), ",".join(NAMES).upper()).replace("true", "TRUE"),
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "other order": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "trailing separators": each_line(lambda line: line + "," * line[0].isdigit()),
    "pandas index": each_line(lambda line: line[0] * line[0].isdigit() + "," + line),
    "json lines": "\n".join(json.dumps(row, default=str) for row in OBJECTS),
    "json without gaps": json.dumps(
        [{name: value for name, value in row.items() if value is not None} for row in OBJECTS],
        default=str,
        indent=2,
    ),
    "parquet": parquet(pa.Table.from_pylist(OBJECTS)),
    "narrow parquet": parquet(
        pa.table(
            {
                "id": [7.0, 8.0, 9.0],
                "city": pa.array(["Zürich", "St John's", None]).dictionary_encode(),
                "pay": pa.array([1234.5, 0.1, float("nan")], pa.float32()),
                "seen": pa.array(
                    [datetime(2024, 1, 31, tzinfo=UTC), datetime(2024, 2, 1, tzinfo=UTC), None],
                    pa.timestamp("ns", "+01:00"),
                ),
                "smokes": [True, False, True],
                "y": [Decimal("1.00"), Decimal("0.00"), Decimal("1.00")],
                "__index_level_0__": [4, 5, 6],
            }
        )
    ),
    "xlsx": xlsx(visits=[NAMES, *ROWS]),
    "xlsx with notes": xlsx(
        notes=[["Read me"]], visits=[["Visits"], [], *([None, *row] for row in [NAMES, *ROWS])]
    ),
}


def test_a_clean_file_gives_its_values():
    records = first_add(CLEAN, **HINTS)
    assert records.schema == arrow_schema(propose(CLEAN, **HINTS))
    assert records.drop_columns("digest").to_pylist()[0] == {
        "source": "t.csv",
        "id": "7",
        "subject": None,
        "target": "1",
        "x.city": "Zürich",
        "x.pay": 1234.5,
        "x.seen": datetime(2024, 1, 31),
        "x.smokes": "true",
        "file": "t.csv",
        "line": 2,
    }


@pytest.mark.parametrize("way", SAVED)
def test_a_file_saved_another_way_gives_the_same_records(way):
    clean = content(first_add(CLEAN, **HINTS))
    assert content(read(SAVED[way], propose(CLEAN, **HINTS))) == clean
    assert content(first_add(SAVED[way], **HINTS)) == clean


@pytest.mark.parametrize(
    ("way", "remark"),
    [
        ("title", "t.csv: skipped line 1, a title"),
        ("windows-1252", "read as windows-1252"),
        ("pandas index", "skipped the first column"),
        ("narrow parquet", "skipped an index"),
        ("xlsx with notes", 'skipped "notes"'),
    ],
)
def test_what_is_skipped_or_assumed_is_told_once(way, remark):
    notes = []
    first_add(SAVED[way], notes=notes, **HINTS)
    assert sum(remark in note for note in notes) == 1


@pytest.mark.parametrize("text", ["Größe", "informação", "5 €", "Ærø"])
def test_windows_1252_is_told_by_its_look(text):
    records = first_add(f"x,y\n{text},a\nword,b".encode("cp1252"), target="y")
    assert records["x.x"][0].as_py() == text


def test_text_in_an_old_encoding_is_never_garbled_in_silence():
    cities = ["Москва", "Новосибирск", "Екатеринбург", "Нижний Новгород", "Челябинск", "Самара"]
    text = "city,y\n" + "".join(f"{city},{n % 2}\n" for n, city in enumerate(cities))
    schema = propose(text, target="y")
    named = read(text.encode("cp1251"), schema, {"encoding": "cp1251"})
    assert named["x.city"].to_pylist() == cities
    with pytest.raises(DataError, match=r"line 2: the text is not utf-8\. It looks like"):
        read(text.encode("cp1251"), schema)
    with pytest.raises(DataError, match=r"line 8: the text is not utf-8.*--encoding"):
        read(text.encode() + "Köln,1\n".encode("cp1252"), schema)


def test_one_of_several_fitting_sheets_must_be_chosen():
    book = xlsx(January=[NAMES, *ROWS[:2]], February=[NAMES, ROWS[2]])
    schema = propose(CLEAN, **HINTS)
    with pytest.raises(DataError, match=r'"January", "February".*--sheet'):
        read(book, schema)
    assert read(book, schema, {"sheet": "february"})["id"].to_pylist() == ["9"]


@pytest.mark.parametrize("cell", ["#DIV/0!", "=1+1"])
def test_a_formula_without_a_result_is_told(cell):
    notes = []
    first_add(xlsx(s=[["x", "y"], [1, "a"], [cell, "b"]]), notes=notes, target="y")
    assert notes == ['t.csv: formulas without a result count as empty: "A3"']


def test_a_nested_column_matters_only_where_it_is_read():
    upload = parquet(pa.table({"x": [1, 2], "tags": [["a"], []], "y": ["a", "b"]}))
    assert len(first_add(upload, target="y", ignore=["tags"])) == 2
    with pytest.raises(DataError, match=r'row 1: column "tags".*--ignore'):
        propose(upload, target="y")


def test_a_long_file_comes_in_batches_that_keep_its_line_numbers():
    # The value with a line break in it straddles the end of the first batch.
    lines = ["x,y", *["p,a"] * (BATCH_ROWS - 1), '"q', 'r",b', "", *["s,a"] * BATCH_ROWS]
    records = first_add("\n".join(lines), target="y")
    assert records["line"].num_chunks > 1
    around = records.slice(BATCH_ROWS - 1, 2).select(["x.x", "line"]).to_pydict()
    assert around == {"x.x": ["q r", "s"], "line": [BATCH_ROWS + 1, BATCH_ROWS + 4]}
    assert records["line"][-1].as_py() == len(lines)


def test_stray_quotes_in_a_tsv_file_do_not_join_its_rows():
    records = first_add('y\ttext\na\t"one\nb\ttwo"\n', target="y")
    assert records["x.text"].to_pylist() == ['"one', 'two"']


def test_stray_quotes_in_a_csv_file_do_not_hide_one_row_in_another():
    with pytest.raises(DataError, match="line 2: a quote joins 3 lines"):
        first_add('y,text\na,"one\nb,two\nb,three"\n', target="y")


def test_a_file_can_be_sent_to_a_worker(tmp_path):
    (tmp_path / "visits.csv").write_text(CLEAN, encoding="utf-8")
    sent = pickle.loads(pickle.dumps(File.at(tmp_path / "visits.csv")))
    assert first_add(sent, **HINTS) == first_add(file(CLEAN, "visits.csv"), **HINTS)
