"""Values that are read as they stand, but look as if saving or typing had changed them.

To guess would make one row's reading depend on the others, so these are only told.
"""

import re
from collections.abc import Callable

from apple.data.cells import Cells
from apple.data.classes import likeness
from apple.data.options import Note
from apple.data.schema import category_key
from apple.data.wording import quoted

_FORMATTED_NUMBER = re.compile(
    r"""\s*(?:
        [0-9]+[.,]0+
      | [0-9](?:[.,][0-9]+[eE][+-]?|[eE][+-])[0-9]{1,2}
      | [1-9][0-9]{0,2}(?:[,.'\s][0-9]{3})+
      | [\uff10-\uff19]+
    )\s*""",
    re.VERBOSE,
)
_FAILED_FORMULA = re.compile(r"\s*#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|SPILL|VALUE)!)\s*")
_TYPESET = re.compile("[\xa0\u202f\u2018\u2019\u201c\u201d]")
_MOST_CATEGORIES = 2000
"""A column with more holds codes or prose, where a likeness means little."""


class Doubts:
    """Of one file. Each column is told of once."""

    def __init__(self, note: Note) -> None:
        self._note = note
        self._settled: set[str] = set()
        self._spellings: dict[str, dict[str, str]] = {}

    def of_ids(self, cells: Cells) -> None:
        """A forget that names 1234567 would not find 1.234567E+06."""
        doubt = "which looks like a failed formula; a forget by the true id will not find this row"
        self._tell_first(cells, _FAILED_FORMULA.fullmatch, doubt)
        doubt = "which looks like a formatted number; ids are text, so a forget must spell it so"
        self._tell_first(cells, _FORMATTED_NUMBER.fullmatch, doubt)

    def of_prose(self, cells: Cells) -> None:
        doubt = "with a no-break space or a curly quote; to a model those are not the plain ones"
        self._tell_first(cells, _TYPESET.search, doubt)

    def of_categories(self, cells: Cells) -> None:
        seen = self._spellings.setdefault(cells.name, {})
        if cells.name in self._settled or max(len(seen), len(cells.values)) > _MOST_CATEGORIES:
            return
        for index, value in enumerate(cells.values):
            text = category_key(value) if isinstance(value, str) else ""
            # Single letters are often codes, in which case counts.
            if len(text) > 1 and (other := seen.setdefault(likeness(text), text)) != text:
                self._settled.add(cells.name)
                self._note(
                    f"{cells.describe(index)}, and elsewhere {quoted(other)}; "
                    "they are two categories"
                )
                return

    def _tell_first(self, cells: Cells, is_doubtful: Callable[[str], object], doubt: str) -> None:
        for index, value in enumerate(() if cells.name in self._settled else cells.values):
            if isinstance(value, str) and is_doubtful(value):
                self._settled.add(cells.name)
                self._note(f"{cells.describe(index)}, {doubt}")
                return
