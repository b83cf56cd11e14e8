"""What must not grow with the records or the sources of a dataset. It is counted, never timed."""

import tracemalloc
from itertools import count

import pytest
from sqlalchemy import Engine, event

from apple_clients import ApiError
from apple_server.graph.stages import Progress
from apple_server.intake import arrivals
from apple_server.intake.holders import MOST_SHARERS
from apple_server.tasks.intake import BLOCK_ROWS

ROLES = {"target": "y", "id_column": "id", "source_column": "clinic"}
BRIEF = {"arch": "linear", "slices": 1, "epochs": 1, "device": "cpu"}


@pytest.fixture
def add(registry, tmp_path):
    """Adds rows of a clinic, an id and a value."""
    files = (tmp_path / f"{number}.csv" for number in count())

    def adding(dataset, rows, **options):
        lines = (f"{clinic},{record},{x},{'ab'[record % 2]}\n" for clinic, record, x in rows)
        (file := next(files)).write_text("".join(["clinic,id,x,y\n", *lines]))
        return registry.add(dataset, file, **ROLES, **options)

    return adding


def clinics(numbers, each=4):
    """They all use the same ids."""
    return [(f"clinic-{n}", record, n + record) for n in numbers for record in range(each)]


def peak_bytes(work, *arguments, **options):
    """Of this process, where the server runs."""
    tracemalloc.start()
    try:
        work(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def steps_in_the_index(work, *arguments):
    """Of SQLite's virtual machine, in the statements that read records or sources."""
    steps = count()

    def watch(_connection, cursor, statement, *_):
        reads = "FROM record" in statement or "source.name" in statement
        cursor.connection.set_progress_handler((lambda: next(steps) < 0) if reads else None, 1)

    event.listen(Engine, "before_cursor_execute", watch)
    try:
        work(*arguments)
    finally:
        event.remove(Engine, "before_cursor_execute", watch)
    return next(steps)


@pytest.mark.long
def test_the_server_keeps_a_few_bytes_for_each_record_that_it_adds_or_trains_on(registry, add):
    sizes, adding, training = (10, 2 * BLOCK_ROWS, 8 * BLOCK_ROWS), [], []
    for size in sizes:  # the first only loads what a first request loads
        rows = (("a", record, 1) for record in range(size))
        adding.append(peak_bytes(add, f"of-{size}", rows))
        training.append(peak_bytes(registry.train, f"of-{size}", f"of-{size}", **BRIEF))
    for _, few, many in (adding, training):
        assert (many - few) / (sizes[2] - sizes[1]) < 30


def test_a_repeated_id_is_found_across_blocks_and_shares(add, monkeypatch):
    monkeypatch.setattr(arrivals, "KEYS_AT_ONCE", 1000)
    rows = [("a", record, 1) for record in range(BLOCK_ROWS)]
    with pytest.raises(ApiError, match=f"line {BLOCK_ROWS + 3}: an earlier row"):
        add("visits", [*rows, ("b", 7, 2), ("a", 7, 2)])
    added = add("visits", [*rows, ("b", 7, 2), *rows[:50]])
    assert (added.records, added.known) == (BLOCK_ROWS + 1, 50)


def test_adding_to_one_source_reads_no_more_among_many_than_among_few(add):
    steps = {}
    for number in (2 * MOST_SHARERS, 20 * MOST_SHARERS):
        add(f"of-{number}", clinics(range(number)))
        steps[number] = steps_in_the_index(add, f"of-{number}", clinics([3, 9999]))
    few, many = steps.values()
    assert 0 < many < 1.2 * few


def test_among_many_sources_that_share_ids_each_record_is_still_found(add):
    add("visits", clinics(range(2 * MOST_SHARERS)))
    last = 2 * MOST_SHARERS - 1
    added = add("visits", clinics([last], each=5) + clinics([9999]))
    assert (added.known, added.records, added.notes) == (4, 5, [])
    changed = [(f"clinic-{last}", 2, -1)]
    with pytest.raises(ApiError, match="has a record with this id and other content"):
        add("visits", changed)
    with pytest.raises(ApiError, match="found nothing to correct"):
        add("visits", [("misspelt", 2, -1)], replace=True)
    assert add("visits", changed, replace=True).replaced == 1


def test_a_trained_stage_is_entered_without_going_through_every_shard(registry, add, monkeypatch):
    shards, looks = 60, count()

    def looking(progress, name):
        next(looks)
        return object.__getattribute__(progress, name)

    add("visits", clinics(range(shards)))
    monkeypatch.setattr(Progress, "__getattribute__", looking, raising=False)
    assert registry.train("each", shards="each", **BRIEF).stages_trained == shards
    assert next(looks) < shards * shards
