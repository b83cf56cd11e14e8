import tracemalloc

import numpy as np
import pyarrow as pa

from apple.data.rows import BATCH_ROWS, feature
from apple.data.schema import Column, Schema
from apple.models.defaults import write_out
from apple.models.features import encode
from apple.recipe import RecipeChoices

COLUMNS = [Column(name=f"c{n}", type="category" if n else "number") for n in range(16)]
SCHEMA = Schema(kind="table", task="regress", target="y", columns=COLUMNS)


def test_a_long_table_is_encoded_as_its_rows_are_and_in_little_more_room_than_they_take():
    values = np.random.default_rng(0).integers(0, 50, 8 * BATCH_ROWS + 3)
    own = {"number": pa.array(values, pa.float64()), "category": pa.array(values.astype(str))}
    rows = pa.table({feature(column): own[column.type] for column in COLUMNS})
    recipe = write_out(RecipeChoices(arch="mlp", buckets=128), SCHEMA, 1)
    tracemalloc.start()
    inputs_ND = encode(rows, recipe, SCHEMA).inputs_ND
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.3 * inputs_ND.nbytes
    some = [0, BATCH_ROWS - 1, BATCH_ROWS, len(rows) - 1]
    assert np.array_equal(inputs_ND[some], encode(rows.take(some), recipe, SCHEMA).inputs_ND)
