"""From bytes to lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TextIO

from apple.data.files import File, first_bytes, opened
from apple.data.tables.table import Request
from apple.errors import DataError

# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_REMEDY = "Name its encoding with --encoding, or save it as UTF-8."


def detect_encoding(file: File, request: Request) -> str:
    start = first_bytes(file)
    if encoding := request.options.encoding or evident_encoding(start):
        return encoding
    if len(re.findall(rb"[\x00-\x08]", start)) > len(start) / 20 or start.startswith(b"%PDF"):
        raise DataError(
            f"{file.name}: this is not a table in a known format. "
            "Save it as CSV, TSV, Parquet, JSON Lines or xlsx."
        )
    if _is_utf8(file):
        return "utf-8"
    encoding = _legacy_encoding(file)
    request.note(f"{file.name}: not UTF-8, so read as {encoding}; --encoding says otherwise")
    return encoding


def evident_encoding(start: bytes) -> str | None:
    """The encoding that a byte order mark gives away, or the zero bytes of UTF-16."""
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    for encoding, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        if start[high::2].count(0) > len(start) / 4 and 0 not in start[low::2]:
            return encoding
    return None


@contextmanager
def opened_text(file: File, encoding: str) -> Iterator[TextIO]:
    """The text, without a byte order mark, and with the line ends that it has."""
    with opened(file) as stream:
        try:
            text = io.TextIOWrapper(stream, encoding, newline="")
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
        except UnicodeDecodeError:
            raise _undecodable(file, encoding) from None


def _is_utf8(file: File) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with opened(file) as stream:
        try:
            while block := stream.read(1 << 20):
                decoder.decode(block)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return False
    return True


def _legacy_encoding(file: File) -> str:
    with opened(file) as stream:
        lines = list(islice((line for line in stream if not line.isascii()), 500))
    sample = b"".join(lines)[:100_000]
    runs = re.findall(rb"[\x80-\xff]+", sample)
    if sum("\ufffd" not in run.decode(errors="replace") for run in runs) >= len(runs) / 2:
        # Much of it is UTF-8, which any other encoding would garble.
        raise _undecodable(file, "utf-8")
    # Accents stand alone among ASCII letters, and are too few for statistics to be of use.
    if sum(map(len, runs)) < 1.5 * len(runs):
        return "windows-1252"

    import chardet

    guess = chardet.detect(sample)
    if not guess["encoding"] or guess["confidence"] < 0.7:
        raise _undecodable(file, "utf-8")
    return guess["encoding"]


def _undecodable(file: File, encoding: str) -> DataError:
    with opened(file) as stream:
        lines = enumerate(io.TextIOWrapper(stream, encoding, errors="replace"), 1)
        number = next((number for number, line in lines if "\ufffd" in line), 1)
    return DataError(f"{file.name}, line {number}: the text is not {encoding}. {_REMEDY}")
