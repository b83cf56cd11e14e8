"""With no id column, a row is still the same record once the schema has gained a column."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from safetensors.numpy import load

from apple_clients import ApiError
from apple_server.intake import former_ids, service
from apple_server.tasks.intake import BLOCK_ROWS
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


@pytest.fixture
def meanwhile(monkeypatch):
    """Does something once, in the midst of working out former ids. It fails if it must wait."""

    def arrange(action):
        usual, pending = former_ids.digests_without, [action]

        def digests(*arguments):
            if pending:
                aside.submit(pending.pop()).result(60)
            return usual(*arguments)

        monkeypatch.setattr(former_ids, "digests_without", digests)

    with ThreadPoolExecutor(1) as aside:
        yield arrange


def test_a_forget_does_not_wait_for_former_ids_and_its_row_stays_out(registry, meanwhile):
    add(registry, ROWS)
    gain(registry, WARD)
    meanwhile(lambda: forget(registry, ROWS[0]))
    assert add(registry, ROWS) == (0, 11, 1)


def test_a_column_that_is_gained_during_an_upload_is_read_and_doubles_nothing(registry, meanwhile):
    add(registry, ROWS[:4])
    gain(registry, WARD)
    add(registry, ROWS[4:8])
    forget(registry, ROWS[4], ROWS[4].ward)
    meanwhile(lambda: gain(registry, DAY))
    assert add(registry, ROWS) == (4, 7, 1)
    assert sum(bool(one.features.get("day")) for one in registry.records("visits")) == 4


def test_former_ids_span_blocks_and_are_never_on_disk_in_the_clear(registry):
    rows = [row.but(source="north") for row in patients.visits(BLOCK_ROWS + 1)]
    add(registry, rows[-1:])
    ((former_id,),) = registry.execute("SELECT id FROM record")
    for column in (WARD, DAY):
        gain(registry, column)
    spooled = []

    def look(*arguments):
        spooled.extend(path.read_bytes() for path in (registry.home / "uploads").iterdir())
        return usual(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        usual = service.Addition._admit
        patch.setattr(service.Addition, "_admit", look)
        assert add(registry, rows) == (BLOCK_ROWS, 1, 0)
    assert max(map(len, spooled)) > 3 * len(rows) * 2 * len(former_id)
    assert not any(former_id in content or b"north" in content for content in spooled)
    assert not list((registry.home / "uploads").iterdir())
