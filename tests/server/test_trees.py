import pytest

from tests.support import patients
from tests.support.twins import DEVICES, forgets_exactly


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("task", "slices"), [("classify", 1), ("regress", 3)])
def test_trees_forget_exactly(crew, device, task, slices):
    if device == "cuda":
        pytest.importorskip("lightgbm")
    rows = patients.visits(240, task=task)
    # A category that only the forgotten have, and that the trees split on.
    gone = [row.but(patient="gone", ward="rare", age=20) for row in rows if (row.age or 0) > 85]
    kept = [row for row in rows if (row.age or 0) <= 85]

    def add(registry, whole):
        registry.add_visits(
            kept + gone if whole else kept[::-1], patients.schema(task=task), "data"
        )

    forgets_exactly(
        crew, add, {"subjects": ["gone"]}, device, arch="trees", shards=2, slices=slices
    )
