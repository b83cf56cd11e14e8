"""Which files of documents are tables, and which are plain text."""

from pathlib import PurePosixPath

from apple.data.files import Bundle, File, first_bytes, zip_members
from apple.data.images import formats as image_formats
from apple.data.options import ReadOptions
from apple.data.tables import parquet, workbook
from apple.data.tables.encoding import is_binary
from apple.errors import DataError

_TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".psv", ".json", ".jsonl", ".ndjson"}


def suffix_of(file: File) -> str:
    return PurePosixPath(file.path.name.lower().removesuffix(".gz")).suffix


def is_table(file: File, options: ReadOptions) -> bool:
    """Any text can pass for a table, so here the name of a text file does decide."""
    if options.columns or options.delimiter or suffix_of(file) in _TABLE_SUFFIXES:
        return True
    return parquet.recognises(file) or workbook.recognises(file)


def is_text(file: File) -> bool:
    return not (is_binary(first_bytes(file)) or image_formats.recognise(file) or zip_members(file))


def is_word_file(file: File) -> bool:
    """Such a file is a zip, whose XML would otherwise be read as documents."""
    return not {"[Content_Types].xml", "mimetype"}.isdisjoint(zip_members(file))


def sorted_out(bundle: Bundle, options: ReadOptions) -> tuple[list[File], Bundle]:
    """Its tables, and the rest of it."""
    tables: list[File] = []
    rest: list[File] = []
    for file in bundle.files:
        (tables if is_table(file, options) else rest).append(file)
    if tables and options.split:
        raise DataError(
            f"{tables[0].name}: this is read as a table, whose rows are its records. "
            "Leave out --split, or --columns and --delimiter if it is plain text."
        )
    return tables, Bundle(bundle.name, rest)
