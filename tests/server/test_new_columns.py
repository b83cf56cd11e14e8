"""With no id column, a row is still the same record once the schema has gained a column."""

import pytest
from safetensors.numpy import load

from apple_clients import ApiError
from tests.support import patients
from tests.support.registry import SMALL

AGE, WARD, DAY = patients.COLUMNS
FIRST = patients.schema(ids=False).model_copy(
    update={"columns": (AGE,), "ignored": ("visit", "ward", "day")}
)
ROWS = [row.but(source="north", patient=row.visit) for row in patients.visits(12)]
ALIKE = [ROWS[1].but(ward="X"), ROWS[1].but(ward="Y")]
"""They differ from a row in the new column alone."""


def add(registry, rows, **options):
    added = registry.add_visits(rows, FIRST, **options)
    return added.records, added.known, added.left_out


def tensors(weights):
    return {name: tensor.tobytes() for name, tensor in load(weights).items()}


def gain(registry, column):
    change = {"add_columns": [column.model_dump(mode="json")]}
    registry.http("PATCH", "/datasets/visits/schema", json=change).raise_for_status()


def forget(registry, row, ward=None):
    own = (one for one in registry.records("visits") if one.subject == row.patient)
    key = next(one.key for one in own if one.features.get("ward") == ward)
    assert registry.forget("visits", records=key).records == 1


def test_the_same_file_brings_nothing_back_and_nothing_twice(registry):
    add(registry, ROWS + ALIKE)
    forget(registry, ROWS[0])
    for column in (WARD, DAY):
        gain(registry, column)
        assert add(registry, ROWS + ALIKE) == (0, 13, 1)
    assert "11. Adding these rows with --replace" in registry.add_visits(ROWS, FIRST).notes[1]
    assert add(registry, ROWS, source="renamed") == (11, 0, 1)


def test_replace_fills_in_the_new_column_and_gives_the_twin(registry, twin):
    add(registry, ROWS + ALIKE)
    forget(registry, ROWS[0])
    gain(registry, WARD)
    with pytest.raises(ApiError, match="no id column"):
        add(registry, [*ROWS, ROWS[2].but(age=1)], replace=True)
    assert add(registry, ROWS + ALIKE, replace=True) == (13, 0, 1)
    assert add(registry, ROWS + ALIKE) == (0, 13, 1)
    registry.train("risk", "visits", **SMALL)
    # The files differ in the number of the schema's version alone.
    other = twin(ROWS[1:] + ALIKE, FIRST.extended(columns=(WARD,)))
    assert tensors(registry.weights("risk")) == tensors(other)


def test_rows_that_differ_in_a_new_column_alone_are_told_apart_in_any_order(registry):
    add(registry, ROWS[2:])
    gain(registry, WARD)
    assert add(registry, ALIKE[:1]) == add(registry, ALIKE[1:]) == (1, 0, 0)
    forget(registry, ALIKE[1], "Y")
    gain(registry, DAY)
    assert add(registry, ALIKE) == add(registry, ALIKE[::-1]) == (0, 1, 1)
    assert add(registry, ALIKE[1:], source="renamed") == (0, 0, 1)


def test_duplicates_are_numbered_anew_in_each_file(registry, tmp_path):
    files = [patients.write(tmp_path / name / "visits.csv", ROWS[:1]) for name in "ab"]
    assert registry.add("visits", *files, schema=FIRST, source="north").records == 1
    forget(registry, ROWS[0])
    gain(registry, WARD)
    assert registry.add("visits", *files, source="north").left_out == 2
