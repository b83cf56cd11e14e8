"""Markdown in which what users wrote stays text: never a tag, a link, an image or a heading."""

import re
from collections.abc import Iterable, Sequence

_MARKUP = re.compile(
    r"""
    [\\`*\[\]<>&|~$#@]
    | (?<![^\W_])_ | _(?![^\W_])  # inside a word, an underscore is no markup
    | :(?=//) | (?<=www)\.        # many renderers make a link of a bare address
    | ^[-+=:]
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    """On one line."""
    line = " ".join(_UNPRINTABLE.sub(" ", str(text)).split())
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", line))


def paragraphs(text: str) -> list[str]:
    return [line for part in re.split(r"\n\s*\n", text) if (line := plain(part))]


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *([plain(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
