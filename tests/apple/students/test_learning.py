import numpy as np
import pytest

from apple.data.options import ReadOptions
from apple.data.reading import File, read_records
from apple.models.checkpoint import Checkpoint
from apple.models.defaults import write_out
from apple.models.ensemble import Ensemble
from apple.recipe import RecipeChoices
from apple.students.defaults import student_recipe
from apple.students.labelling import ANSWERS
from apple.students.learning import Student
from apple.students.pool import inputs_only
from apple.students.teaching import TeachingChoices
from tests.support import patients


@pytest.mark.parametrize("task", ["classify", "regress"])
@pytest.mark.parametrize("arch", ["ridge", "trees"])
def test_a_student_that_takes_no_probabilities_learns_its_teachers_answers(tmp_path, arch, task):
    schema = patients.schema(task=task)
    file = File.at(patients.write(tmp_path / "north", patients.visits(200, task=task)))
    pool = inputs_only(next(read_records([file], schema, ReadOptions(), purpose="add")), schema)
    assert pool["target"].null_count == len(pool)
    in_ward_N = np.array(pool["x.ward"].to_pylist()) == "B"
    answers_NC = np.eye(2)[in_ward_N * 1] if task == "classify" else in_ward_N[:, None] * 1.0
    teachers = write_out(RecipeChoices(), schema, 1)
    recipe = student_recipe(teachers, schema, RecipeChoices(arch=arch), TeachingChoices())

    learned = Student(recipe, schema, "cpu").learn(pool, Checkpoint({ANSWERS: answers_NC}))

    said_NC = Ensemble(recipe, schema, [learned.checkpoint]).predict(pool)
    assert np.array_equal(said_NC[:, -1] > 0.5, in_ward_N)
