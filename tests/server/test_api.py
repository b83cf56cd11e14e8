import json

import pytest

from apple_clients import ApiError
from tests.support import patients
from tests.support.registry import ROW

BROKEN = {"name": "new", "type": "number", "missing": ["\udfff"]}


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/models/none", None, 404, 'no model "none"'),
        ("GET", "/models/risk/versions/9", None, 404, "no version 9"),
        ("GET", f"/models/risk/versions/{10**30}", None, 404, "no version"),
        ("GET", "/models/risk/versions/live", None, 404, "no alias live"),
        ("GET", f"/jobs/{10**30}", None, 422, "job_id"),
        ("GET", "/jobs?cursor=x", None, 422, "cursor"),
        ("GET", "/nothing", None, 404, "/docs"),
        ("POST", "/datasets", {"name": "../up"}, 422, "a name has"),
        ("POST", "/datasets", {"name": "visits"}, 409, "exists already"),
        ("POST", "/datasets/visits/sources", {}, 422, "multipart"),
        ("POST", "/forget", {"dataset": "visits"}, 422, "at least one"),
        ("POST", "/forget", {"subjects": ["a"]}, 422, "Name a dataset"),
        ("POST", "/forget", {"dataset": "visits", "subject": ["a"]}, 422, "subject"),
        ("POST", "/forget", {"dataset": "visits", "subjects": [7]}, 422, "string"),
        ("POST", "/forget", {"dataset": "visits", "subjects": ["\ud800"]}, 422, "subjects"),
        ("PATCH", "/datasets/visits/schema", {"add_classes": ["\ud800"]}, 422, "add_classes"),
        ("PATCH", "/datasets/visits/schema", {"add_columns": [BROKEN]}, 422, "add_columns.0.miss"),
        ("POST", "/datasets", {"name": "new", "schema": {"target": "\ud800"}}, 422, "target"),
        ("POST", "/forget", {"dataset": "\ud800", "subjects": ["a"]}, 422, "dataset: "),
        ("PATCH", "/models/risk", {"tags": {"a": "\ud800"}}, 422, "tags"),
        ("POST", "/models/risk/train", {"recipe": {"shards": 0}}, 422, "shards"),
        ("POST", "/models/risk/train", {"dataset": "other"}, 409, "stays with it"),
        ("POST", "/models/risk/versions/1/predict", {"rows": []}, 422, "rows"),
        ("POST", "/models/risk/versions/1/predict", {"rows": [ROW | {"age": "x"}]}, 422, "age"),
        ("POST", "/models/risk/versions/1/successor", None, 409, "is ready"),
        ("PUT", "/models/risk/aliases/latest", {"version": 1}, 422, "training alone"),
        ("PUT", "/models/risk/aliases/7", {"version": 1}, 422, "read as a version"),
    ],
)
def test_an_error_is_a_problem_document_that_names_the_cause(
    trained, method, path, body, status, cause
):
    sent = {"content": json.dumps(body), "headers": {"Content-Type": "application/json"}}
    answer = trained.http(method, path, **({} if body is None else sent))
    assert answer.headers["content-type"] == "application/problem+json"
    assert (answer.status_code, answer.json()["status"]) == (status, status)
    assert cause in answer.json()["detail"]


@pytest.fixture(scope="module")
def trained(crew):
    from tests.support.registry import fresh_registry

    with fresh_registry(crew) as registry:
        registry.fit(patients.visits(60))
        yield registry


def test_a_list_pages_without_skipping_while_rows_go(registry, rows):
    registry.add_visits(rows)
    first = registry.record_page("visits", limit=50)
    registry.forget("visits", records=[record.key for record in first.items[:10]])
    rest = registry.record_page("visits", limit=70, cursor=first.next_cursor)
    assert rest.next_cursor is None
    assert sorted(r.id for r in first.items + rest.items) == sorted(row.visit for row in rows)


def test_a_write_sent_again_under_its_key_happens_once(registry, rows, tmp_path):
    def send(key, path, **request):
        return registry.http("POST", path, headers={"Idempotency-Key": key}, **request)

    upload = {
        "files": {"files": ("a.csv", patients.write(tmp_path / "a.csv", rows).read_bytes())},
        "data": {"options": '{"target": "outcome", "subject_column": "patient"}'},
    }
    added = [send("add", "/datasets/visits/sources", **upload).json() for _ in range(2)]
    assert added[0] == added[1] != send("other", "/datasets/visits/sources", **upload).json()

    selection = {"dataset": "visits", "subjects": ["patient-17", "nobody"]}
    first, second = (send("key", "/forget", json=selection) for _ in range(2))
    assert (second.status_code, second.json()) == (202, first.json())
    assert len(list(registry.erasures())) == 1
    assert send("key", "/forget", json=selection | {"subjects": ["x"]}).status_code == 422


def test_asking_for_a_gpu_that_is_not_there_says_so(registry, crew, rows):
    if crew.has_cuda:
        pytest.skip("there is one")
    registry.add_visits(rows)
    with pytest.raises(ApiError, match="no CUDA GPU"):
        registry.train("risk", device="cuda")
