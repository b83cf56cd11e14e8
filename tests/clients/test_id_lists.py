from pathlib import Path

import openpyxl
import pytest

from apple.data.options import ReadOptions
from apple.errors import DataError
from apple_clients.cli.id_lists import read_ids

SUBJECTS = [("subject", "007"), ("subject", "NA"), ("subject", "Zoë")]


def ids_of(content, encoding="utf-8"):
    Path("list.csv").write_bytes(content.encode(encoding))
    return read_ids(Path("list.csv"), ReadOptions(), print)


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
    assert read_ids(Path("list.xlsx"), ReadOptions(), print) == [*SUBJECTS, ("subject", "12")]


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
