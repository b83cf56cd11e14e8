"""A schema agrees with itself, and later uploads with it."""

import subprocess
import sys

import pytest
from pydantic import ValidationError

from apple.data.options import ReadOptions, SchemaHints
from apple.data.reading import check_hints
from apple.data.schema import Column, Schema
from apple.errors import SchemaError
from tests.apple.data.uploads import propose

HINTS = {"target": "y", "id_column": "id", "ignore": ["w"], "types": {"x": "category"}}
SCHEMA = propose("id,x,w,y\n1,1,1,a\n2,2,2,b", **HINTS)


def test_every_problem_is_reported_at_once():
    columns = [{"name": "Age", "type": "number"}, {"name": "age ", "type": "date"}]
    with pytest.raises(SchemaError) as refusal:
        Schema.checked({"columns": columns, "classes": ["1", "1.0"], "image_shape": [2, 2, 1]})
    for problem in ('use of "age"', "at least 2 classes", '"1" more than once', "no image_shape"):
        assert problem in str(refusal.value)


def test_an_id_cannot_become_a_feature():
    with pytest.raises(SchemaError, match='use of "id"'):
        SCHEMA.extended(columns=(Column(name="ID", type="number"),))


def test_an_ignored_column_can_become_a_feature():
    wider = SCHEMA.extended(classes=("c",), columns=(Column(name="w", type="number"),))
    assert (wider.ignored, wider.classes) == ((), ("a", "b", "c"))
    assert [column.optional for column in wider.columns] == [False, True]


def test_hints_may_be_repeated_but_not_contradicted():
    check_hints(SCHEMA, SchemaHints(**HINTS | {"target": "Y", "ignore": ["w", "remarks"]}))
    contrary = SchemaHints(task="regress", subject_column="id", ignore=["x"], types={"x": "number"})
    with pytest.raises(SchemaError, match=r"--task .*--subject-column .*--ignore .*--type "):
        check_hints(SCHEMA, contrary)


@pytest.mark.parametrize("options", [{"encoding": "zip"}, {"delimiter": ";;"}, {"delimiter": '"'}])
def test_an_impossible_option_is_refused_before_any_file_is_read(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("options", {"numpy", "pyarrow"}),
        ("reading", {"torch", "PIL", "chardet", "python_calamine"}),
    ],
)
def test_importing_stays_light(module, heavy):
    script = f"import sys, apple.data.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not heavy & set(loaded)
