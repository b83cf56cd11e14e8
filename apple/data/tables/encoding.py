"""From bytes to lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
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
# A sign or an accented letter that stands alone, or a few that are part of an ASCII word.
_WESTERN = re.compile(
    rb"(?<![\x80-\xff])(?:[\x80-\xff]|(?<=[A-Za-z])[\x80-\xff]{2,3}|[\x80-\xff]{2,3}(?=[A-Za-z]))"
    rb"(?![\x80-\xff])"
)
_NOT_WESTERN = re.compile(rb"[\x81\x83\x8d\x8f\x90\x9d]")
_SAMPLE_BYTES = 100_000


def detect_encoding(file: File, request: Request) -> str:
    start = first_bytes(file)
    if encoding := request.options.encoding or evident_encoding(start):
        return encoding
    if is_binary(start):
        raise DataError(
            f"{file.name}: this is not a table in a known format. "
            "Save it as CSV, TSV, Parquet, JSON Lines or xlsx."
        )
    if _is_utf8(file):
        return "utf-8"
    _check_is_western(file)
    request.note(f"{file.name}: not UTF-8, so read as windows-1252; --encoding says otherwise")
    return "windows-1252"


def is_binary(start: bytes) -> bool:
    has_controls = len(re.findall(rb"[\x01-\x08]", start)) > len(start) / 100
    return (has_controls and not evident_encoding(start)) or start.startswith(b"%PDF")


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


@contextmanager
def opened_lines(file: File, encoding: str) -> Iterator[Iterator[str]]:
    """No more of a line is read than a record may have."""
    most = file.limits.record_characters

    def lines(text: TextIO) -> Iterator[str]:
        for number, line in enumerate(iter(partial(text.readline, most + 1), ""), 1):
            if len(line) > most:
                what = f"{file.name}, line {number}: the line has too many characters"
                file.limits.check("record_characters", len(line), what, "Check the file's format")
            yield line

    with opened_text(file, encoding) as text:
        yield lines(text)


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


def _check_is_western(file: File) -> None:
    """Windows-1252 can be told by its look. For other old encodings there is only a guess."""
    sample = b""
    with opened(file) as stream:
        # Latin-1 keeps every byte, and the wrapper knows every kind of line end.
        for line in (text.encode("latin-1") for text in io.TextIOWrapper(stream, "latin-1")):
            if line.isascii():
                continue
            if line.decode(errors="ignore").encode() == line:
                # It would be garbled, and only because of the other lines.
                raise _undecodable(file, "utf-8")
            if len(sample) < _SAMPLE_BYTES:
                sample += line[:_SAMPLE_BYTES]
    runs = re.findall(rb"[\x80-\xff]+", sample)
    if sum("\ufffd" not in run.decode(errors="replace") for run in runs) >= len(runs) / 2:
        # Much of it is UTF-8, which any other encoding would garble.
        raise _undecodable(file, "utf-8")
    if len(_WESTERN.findall(sample)) < 0.8 * len(runs) or _NOT_WESTERN.search(sample):
        import chardet

        guess = chardet.detect(sample)["encoding"]
        raise _undecodable(file, "utf-8", f" It looks like {guess}." if guess else "")


def _undecodable(file: File, encoding: str, guess: str = "") -> DataError:
    with opened(file) as stream:
        lines = enumerate(io.TextIOWrapper(stream, encoding, errors="replace"), 1)
        number = next((number for number, line in lines if "\ufffd" in line), 1)
    return DataError(
        f"{file.name}, line {number}: the text is not {encoding}.{guess} "
        "Name its encoding with --encoding, or save it as UTF-8."
    )
