"""Real files, with the quirks that their publishers left in them."""

import json
from collections import Counter

import pytest

from apple.data.options import ReadOptions
from apple.data.reading import File
from apple.data.tables.formats import open_table
from apple.data.tables.table import Request
from apple.errors import DataError
from tests.apple.data.uploads import first_add, propose, read


def numbered(count):
    return {"columns": [*(f"c{number}" for number in range(1, count)), "y"]}


def test_adult_and_its_test_file(shared_data):
    train, test = (File.at(shared_data / f"adult/adult.{part}.gz") for part in ("data", "test"))
    schema = propose(train, numbered(15), target="y")
    records = read(train, schema, numbered(15))
    assert schema.classes == ("<=50K", ">50K")
    assert Counter(column.type for column in schema.columns) == {"number": 6, "category": 8}
    assert len(set(records["id"].to_pylist())) == 32_561
    assert len(set(records["digest"].to_pylist())) == 32_561 - 24
    assert records["x.c2"].null_count == 1836

    with pytest.raises(DataError, match=r"line 2: .*--map-class"):
        read(test, schema, numbered(15), "evaluate")
    mapping = {"map_class": {"<=50K.": "<=50K", ">50K.": ">50K"}}
    assert len(read(test, schema, numbered(15) | mapping, "evaluate")) == 16_281


def test_four_hospitals_that_write_numbers_differently(shared_data):
    files = [File.at(path) for path in sorted(shared_data.glob("heart-disease/*.data"))]
    schema = propose(files[0], numbered(14), target="y", types={"c3": "category"})
    records = read(files, schema, numbered(14))
    assert list(Counter(records["source"].to_pylist()).values()) == [303, 294, 123, 200]
    assert set(records["x.c3"].to_pylist()) == {"1", "2", "3", "4"}
    assert records["x.c10"][303 + 294].as_py() == 0.7


def test_diabetes_keeps_none_and_its_diagnosis_codes(shared_data):
    upload = File.at(shared_data / "diabetes-130/diabetic_data.csv.gz")
    records = first_add(upload, target="readmitted", subject_column="patient_nbr")
    assert (len(records), len(records["subject"].unique())) == (101_766, 71_518)
    assert records["x.a1cresult"].null_count == 0
    assert {"250.83", "V57", None} < set(records["x.diag_1"].unique().to_pylist())


def test_wine_with_its_semicolons(shared_data):
    records = first_add(File.at(shared_data / "wine-quality/winequality-red.csv"), target="quality")
    assert len(records) == 1599
    assert records["x.density"][0].as_py() == 0.9978


def test_no_message_is_lost_to_an_unbalanced_quote(shared_data):
    upload = File.at(shared_data / "sms-spam/SMSSpamCollection")
    records = first_add(upload, {"columns": ["y", "text"]}, target="y")
    assert Counter(records["target"].to_pylist()) == {"ham": 4827, "spam": 747}


def test_mnist(shared_data):
    records = first_add([File.at(path) for path in shared_data.glob("mnist/t10k-*")])
    assert len(records) == 10_000
    assert records["target"][:3].to_pylist() == ["7", "2", "1"]


def test_the_csv_spectrum(shared_data):
    paths = sorted(shared_data.glob("csv-spectrum/csvs/*.csv"))
    assert len(paths) == 12
    for path in paths:
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        if path.stem == "location_coordinates":  # The published answer is wrong.
            expected = [expected | {"Contact Phone Number": "2095257564"}]
        (batch,) = open_table(File.at(path), Request(ReadOptions(), (), print)).batches()
        found = {
            cells.name: [cells.values[code] for code in cells.codes] for cells in batch.columns
        }
        assert found == {name: [row[name] for row in expected] for name in expected[0]}, path.name
