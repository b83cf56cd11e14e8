"""Each public table, saved in other ways, gives the same weights or a message with the cause."""

import csv
import gzip
import io
import json
import re
from itertools import islice

import pyarrow as pa
import pytest

from apple.errors import AppleError
from tests.apple.data.uploads import content, file, first_add, parquet, propose, read, xlsx, zipped

ROWS = 60
VISITS = {"target": "readmitted", "subject_column": "patient_nbr", "id_column": "encounter_id"}
VISITS["types"] = {f"diag_{number}": "category" for number in (1, 2, 3)}
HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
# For each file its delimiter, the hints, and how many columns it has if it has no header.
TABLES = {
    **{f"adult/adult.{part}.gz": (",", {"target": "y"}, 15) for part in ("data", "test")},
    **{f"heart-disease/processed.{one}.data": (",", {"target": "y"}, 14) for one in HOSPITALS},
    **{
        f"wine-quality/winequality-{one}.csv": (";", {"target": "quality"}, 0)
        for one in ("red", "white")
    },
    "diabetes-130/diabetic_data.csv.gz": (",", VISITS, 0),
    "sms-spam/SMSSpamCollection": ("\t", {"target": "c1", "text_column": "y"}, 2),
}
NUMBER = re.compile(r"-?[0-9]*\.?[0-9]+")


def text(rows, delimiter=",", **dialect):
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter, **dialect).writerows(rows)
    return written.getvalue()


def each_cell(rows, change):
    return [rows[0], *([change(cell) for cell in row] for row in rows[1:])]


def typed(rows):
    """As a program that knows numbers would hold them."""
    return each_cell(rows, lambda cell: float(cell) if NUMBER.fullmatch(cell) else cell)


def objects(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def with_commas(cell):
    return cell.replace(".", ",") if NUMBER.fullmatch(cell) else cell


SAME = {
    "unix": lambda rows: text(rows, lineterminator="\n"),
    "old mac": lambda rows: text(rows, lineterminator="\r"),
    "excel's utf-8": lambda rows: text(rows).encode("utf-8-sig"),
    "excel's unicode text": lambda rows: text(rows, "\t").encode("utf-16"),
    "german": lambda rows: text(each_cell(rows, with_commas), ";"),
    "pipes": lambda rows: text(rows, "|"),
    "all quoted": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "padded": lambda rows: text(each_cell(rows, " {} ".format)),
    "title and blank rows": lambda rows: text([["Export"], [], *rows[:3], [], *rows[3:], []]),
    "capital names": lambda rows: text([map(str.upper, rows[0]), *rows[1:]]),
    "other order": lambda rows: text(row[::-1] for row in [rows[0], *rows[:0:-1]]),
    "pandas index": lambda rows: text([n or "", *row] for n, row in enumerate(rows)),
    "empty last column": lambda rows: text([*row, ""] for row in rows),
    "gzip": lambda rows: gzip.compress(text(rows).encode()),
    "zip": lambda rows: zipped({"table.csv": text(rows)}),
    "json lines": lambda rows: "\n".join(map(json.dumps, objects(typed(rows)))),
    "json": lambda rows: json.dumps(objects(rows), indent=1),
    "parquet": lambda rows: parquet(pa.Table.from_pylist(objects(rows))),
    "xlsx": lambda rows: xlsx(data=typed(rows)),
}
REFUSED = {
    "code fence": (lambda rows: f"```csv\n{text(rows)}```\n", 'line 63: .*1 field, "```"'),
    "totals": (lambda rows: text([*rows, ["Total", *rows[1][1:]]]), "line 62: .*row of totals"),
    "header alone": (lambda rows: text(rows[:1]), "no rows"),
}


@pytest.fixture(params=TABLES, scope="module")
def table(request, shared_data):
    """Some lines of a file as it was published, with a header, and its cells."""
    delimiter, hints, width = TABLES[request.param]
    opener = gzip.open if request.param.endswith(".gz") else open
    with opener(shared_data / request.param, "rt", encoding="utf-8", newline="") as lines:
        every = [line for line in islice(lines, 5 * ROWS) if line[0] != "|"]
    # Some are sorted by class, so their first rows would not do.
    top = every[:1] + every[-ROWS + bool(width) :]
    if width:
        top.insert(0, delimiter.join([*(f"c{n}" for n in range(1, width)), "y"]) + "\n")
    quoting = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    rows = list(csv.reader(top, delimiter=delimiter, skipinitialspace=True, quoting=quoting))
    return "".join(top), rows, hints


def meaning(upload, hints):
    schema = propose(upload, **hints)
    types = {column.key: column.type for column in schema.columns}
    return schema.task, schema.classes, types, content(read(upload, schema))


def test_a_table_saved_another_way_gives_the_same_records(table):
    published, rows, hints = table
    expected = meaning(published, hints)
    assert len(expected[-1]) == ROWS
    assert [way for way, save in SAME.items() if meaning(save(rows), hints) != expected] == []


@pytest.mark.long
def test_a_table_saved_another_way_gives_the_same_weights(table, client, tmp_path):
    published, rows, hints = table
    mlp = {"slices": 1, "epochs": 1, "hidden": (8,)}
    recipe = {"arch": "ridge", "buckets": 256} if "text_column" in hints else mlp

    def weights(name, saved):
        (path := tmp_path / f"{name}.csv").write_bytes(
            saved.encode() if isinstance(saved, str) else saved
        )
        client.add(name, path, **hints)
        client.train(name, name, "cpu", shards=2, **recipe)
        return client.weights(name)

    expected = weights("published", published)
    assert weights("shorter", text(rows[:-1])) != expected
    ways = enumerate(SAME.items())
    assert [way for n, (way, save) in ways if weights(f"way-{n}", save(rows)) != expected] == []


def test_what_is_no_part_of_a_table_is_refused_with_its_place(table):
    _, rows, hints = table
    for save, cause in REFUSED.values():
        with pytest.raises(AppleError, match=cause):
            first_add(save(rows), **hints)


def notes_on(rows, **hints):
    notes = []
    first_add(file(text([["who", "race", "y"], *rows], "\t")), notes=notes, target="y", **hints)
    return " ".join(notes)


@pytest.mark.parametrize(
    "spelt", ["8222157.0", "8.222157E+06", "8,222,157", "8.222.157", "8\xa0222\xa0157", "\uff18"]
)
def test_an_id_that_was_saved_as_a_number_is_told(spelt):
    notes = notes_on([["7", "a", "no"], [spelt, "b", "yes"]], subject_column="who")
    assert f'line 3: column "who" holds "{spelt}", which looks like a formatted number' in notes


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!"])
def test_an_id_that_is_a_failed_formula_is_told(error):
    notes = notes_on([["#7", "a", "no"], [error, "b", "yes"]], subject_column="who")
    assert f'line 3: column "who" holds "{error}", which looks like a failed formula' in notes


@pytest.mark.parametrize("slip", ["ASIAN", "Asian."])
def test_a_category_with_a_slip_is_told(slip):
    notes = notes_on([["1", "Asian", "no"], ["2", slip, "yes"]])
    assert f'line 3: column "race" holds "{slip}", and elsewhere "Asian"' in notes


@pytest.mark.parametrize("typeset", ["it\u2019s", "so\xa0far"])
def test_a_text_from_a_word_processor_is_told(typeset):
    notes = notes_on(
        [["1", "it's", "no"], ["2", typeset, "yes"]], text_column="race", ignore=["who"]
    )
    assert f'line 3: column "race" holds "{typeset}", with a no-break space or a curly' in notes


def test_sound_ids_and_categories_are_not_doubted():
    ids, categories = ["007", "12e45678", "1.2.3", "a.0"], ["a", "A", "true", "TRUE"]
    assert not notes_on(zip(ids, categories, "0101", strict=True), subject_column="who")


def test_a_target_that_is_the_wrong_column_is_told():
    assert "class of its own" in notes_on([[n % 2, "a", f"text {n}"] for n in range(30)])
