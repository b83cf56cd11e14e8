"""Where PostgreSQL would differ from SQLite."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlmodel import select

from apple_server.storage.columns import escape, unescape
from apple_server.storage.tables import Dataset, Job, Table
from tests.support import patients
from tests.support.registry import SMALL

ODD = "a\0b\1\2 \\u0000 % ü"
ROWS = patients.visits(40)


@pytest.fixture(scope="module")
def shared(new_cluster):
    with new_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def registry(shared):
    service = shared.service()
    service.add_visits(
        [row.but(source="held") for row in patients.visits(20, 1, 99)], evaluation=True
    )
    service.fit(ROWS, **SMALL | {"shards": 2, "slices": 1})
    return service


def test_the_migrations_make_the_tables_that_the_code_uses(shared):
    with shared.store().db.read() as session:
        context = MigrationContext.configure(session.connection(), opts={"compare_type": False})
        differences = compare_metadata(context, Table.metadata)
        dialect = session.connection().dialect
    of_names = {
        (kind, name.format(table))
        for table in ("source", "site")
        for kind, name in [
            ("add_constraint", "uq_{}_dataset_id_name"),
            ("remove_index", "uq_{}_dataset_id_name"),
            ("remove_index", "ix_{}_name"),
        ]
    }
    assert {(kind, one.name) for kind, one in differences} == {("remove_table", "veil"), *of_names}
    veiled = "SELECT table_name, column_name FROM information_schema.column_domain_usage"
    veiled += " WHERE domain_name = 'veiled'"
    assert set(shared.stores.execute(veiled)) == {
        (table.name, column.name)
        for table in Table.metadata.sorted_tables
        for column in table.columns
        if column.type.compile(dialect) == "veiled"
    }


@settings(derandomize=True)
@given(st.lists(st.text("\0\1\2a"), max_size=4))
def test_escaped_text_keeps_its_order_and_comes_back(texts):
    assert list(map(unescape, sorted(map(escape, texts)))) == sorted(texts)


def test_text_may_hold_a_nul(registry):
    registry.change_version("risk:1", description=ODD, tags={"odd": ODD})
    version = registry.version("risk:1")
    assert (version.description, version.tags) == (ODD, {"odd": ODD})
    assert [one.version for one in registry.search_versions("a\0b", tags={"odd": ODD})] == [1]
    assert not list(registry.search_versions(tags={"odd": ODD.replace("\0", "")}))
    assert not list(registry.erasures(reference="a\0b"))


def test_a_source_may_have_a_long_name(registry):
    name = "https://vendor.example/" + "a" * 5000
    registry.add_visits(ROWS[:3], dataset="linked", source=name)
    assert [source.name for source in registry.sources("linked")] == [name]
    assert registry.forget("linked", sources=[name]).records == 3


def test_integers_have_64_bits(registry):
    for path in ("/jobs/{}", "/forget/{}", "/models/risk/versions/{}"):
        assert registry.http("GET", path.format(10**17)).status_code == 404


def test_a_version_is_described_with_its_scores(registry):
    assert registry.version("risk:1").scores.accuracy == registry.scores("risk:1").accuracy


def test_rows_come_in_the_order_of_sqlite(cluster):
    names, db = ["b", "B", "a-c", "ab", "A"], cluster.store().db
    with db.write() as session:
        session.add_all(Dataset(name=name) for name in names)
    cluster.stores.execute("UPDATE dataset SET erasures = 1 WHERE id = 1")
    with db.read() as session:
        assert session.exec(select(Dataset.name)).all() == names
        assert session.exec(select(Dataset.name).order_by(Dataset.name)).all() == sorted(names)


def test_a_transaction_that_fails_takes_no_number_of_a_job(cluster):
    db = cluster.store().db
    with db.write() as session:
        session.add(Dataset(id=1, name="visits"))
    for undone in (True, False):
        with db.write() as session:
            session.add_all(jobs := [Job(kind="train", dataset_id=1) for _ in range(3)])
            session.flush()
            assert [job.id for job in jobs] == [1, 2, 3]
            if undone:
                session.rollback()


def test_collection_frees_the_bucket(registry, shared):
    registry.train("risk", seed=5, **SMALL | {"shards": 2, "slices": 1})
    blobs = shared.store().blobs
    before, collected = blobs.sizes(), registry.gc(keep_last=1)
    assert collected.versions == ["risk:1"]
    assert collected.bytes == sum(before.values()) - sum(blobs.sizes().values()) > 0
