import numpy as np
import pyarrow as pa
import pytest

from apple.data.rows import TARGET
from apple_server.storage.blobs import Blobs, new_writer
from apple_server.storage.members import members_of
from apple_server.tasks.arrow import Rows, read_table, seal_table
from apple_server.tasks.cutting import PARTS_IN_A_RUN, cut

PARTS, EACH = 2 * PARTS_IN_A_RUN + 1, 3
WRITER = new_writer()


@pytest.fixture
def blobs(tmp_path):
    return Blobs(tmp_path)


@pytest.fixture
def parts(blobs):
    """Only the last has the column `late`."""

    def part(place):
        numbers = range(place * EACH, (place + 1) * EACH)
        columns = {TARGET: list(map(str, numbers))}
        columns |= {"late": list(numbers)} if place == PARTS - 1 else {}
        return Rows(seal_table(blobs, pa.table(columns), WRITER), members_of(numbers))

    return list(map(part, range(PARTS)))


def test_each_set_gets_its_rows_in_order_from_any_number_of_parts(blobs, parts):
    last = PARTS * EACH - 1
    wanted = {0: np.arange(last % 7, last + 1, 7), 1: [1], 2: [2, 50, 51]}
    cuts = cut(blobs, WRITER, parts, {name: members_of(own) for name, own in wanted.items()})
    tables = {made.name: read_table(blobs, made.blob).to_pydict() for made in cuts}
    assert {name: table[TARGET] for name, table in tables.items()} == {
        name: list(map(str, own)) for name, own in wanted.items()
    }
    assert tables[0]["late"] == [None] * (len(wanted[0]) - 1) + [last]


def test_a_record_that_no_part_holds_is_missed(blobs, parts):
    with pytest.raises(LookupError):
        next(cut(blobs, WRITER, parts[1:], {0: members_of([0, 9])}))
