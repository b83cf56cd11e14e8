from datetime import UTC, datetime
from pathlib import Path

import openpyxl
import pytest

from apple.api.erasures import Request, Terms
from apple.data.options import ReadOptions
from apple.errors import DataError
from apple_clients.cli.id_lists import read_list
from apple_clients.cli.requests import per_person

SUBJECTS = [("subject", "007"), ("subject", "NA"), ("subject", "Zoë")]


def read_ids(path):
    return [(entry.kind, entry.id) for entry in read_list(Path(path), ReadOptions(), print)]


def requests_of(content, **defaults):
    Path("list.csv").write_text(content)
    return per_person(read_list(Path("list.csv"), ReadOptions(), print), Terms(**defaults))


def march(day):
    return datetime(2026, 3, day, tzinfo=UTC)


def ids_of(content, encoding="utf-8"):
    Path("list.csv").write_bytes(content.encode(encoding))
    return read_ids("list.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        "subject\n007\nNA\nZoë\n",
        ' Subjects \r\n"007"\r\n\r\n NA \r\nZoë',
        "Asked on;Subject\n5.1.2024;007\n6.1.2024;NA\n7.1.2024;Zoë\n;\n",
        "Requests of March,\nsubject,by\n007,mail\nNA,mail\nZoë,phone\n",
        "Requests of March\n\nsubject\n007\nNA\nZoë\n",
    ],
)
def test_ids_stay_text_however_the_list_was_saved(content, encoding):
    assert ids_of(content, encoding) == SUBJECTS


def test_a_workbook_gives_whole_numbers_without_a_point():
    book = openpyxl.Workbook()
    for cell in ("Subject", "007", "NA", "Zoë", 12):
        book.active.append([cell])
    book.save("list.xlsx")
    assert read_ids("list.xlsx") == [*SUBJECTS, ("subject", "12")]


def test_one_list_may_name_every_kind():
    ids = ids_of("source,subject,record\na.csv,,\n,7,\n,,b.csv/9\n")
    assert ids == [("source", "a.csv"), ("subject", "7"), ("record", "b.csv/9")]


def test_a_source_beside_a_subject_is_not_taken_for_the_whole_source():
    with pytest.raises(DataError, match="line 2: the row names a source and a subject"):
        ids_of("source,subject\nclinic,7\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [("patient\np7\n", "not subject, source or record"), ("subject\n", "no id below")],
)
def test_a_list_that_names_nothing_is_refused(content, message):
    with pytest.raises(DataError, match=message):
        ids_of(content)


@pytest.mark.parametrize("ids", [["a;b"], ["Doe, Jo", "p7"], ["a;b", "c,d", "e|f", "g\th"]])
def test_in_a_list_of_one_column_a_separator_is_part_of_the_id(ids):
    assert ids_of("\n".join(["subject", *ids])) == [("subject", id) for id in ids]


def test_the_rows_of_one_person_are_one_request_from_the_earliest_day():
    rows = """Subject;Record;Reference;Received on;Deadline
        007;;T-1;14.03.2026;
        8;;;2 Mar 2026;20/03/2026
        ;v9;T-1;2026-03-03;
        007;;;;
        8;;;;
        9;;;;"""
    assert requests_of(rows, received_at=march(5)) == [
        Request(subjects=["007"], records=["v9"], reference="T-1", received_at=march(3)),
        Request(subjects=["8"], received_at=march(2), deadline=march(20)),
        Request(subjects=["9"], received_at=march(5)),
    ]


def test_no_person_and_no_reference_is_lost_in_another():
    requests = requests_of("subject,reference\n1,batch\n2,batch\n2,again\n")
    assert [(each.subjects, each.reference) for each in requests] == [
        (("1",), "batch"),
        (("2",), "batch"),
        (("2",), "again"),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("8,T-2,01/02/2026", "--date-order"),
        ("8,T-2,soon", "no date"),
        ("8,T-2,1926-01-01", "write a date as"),
        (",T-2,2026-01-01", "has no id"),
        ("8,8,2026-01-01", "cannot hold the forgotten id"),
    ],
)
def test_a_faulty_request_is_refused_with_its_line(row, message):
    with pytest.raises(DataError, match=f"list.csv, line 3: .*{message}"):
        requests_of(f"subject,reference,received\n7,T-1,2026-01-01\n{row}")
