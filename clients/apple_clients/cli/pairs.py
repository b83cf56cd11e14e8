"""Options of the form LEFT=RIGHT, where either side may itself hold a '='."""

import re
from collections.abc import Callable, Collection, Iterable

import click

Known = Callable[[], Collection[str]]
"""Gives names from the dataset. It is called only when the text alone does not settle a split."""

_SEPARATOR = re.compile(r"(?<!\\)=")


def split(option: str, pair: str, lefts: Known = tuple, rights: Known = tuple) -> tuple[str, str]:
    r"""Splits at the one '=' that can be meant. `\=` is never the separator."""
    ways = [
        (pair[: found.start()].replace(r"\=", "="), pair[found.end() :].replace(r"\=", "="))
        for found in _SEPARATOR.finditer(pair)
    ]
    ways = [(left.strip(), right.strip()) for left, right in ways if left.strip() and right.strip()]
    if not ways:
        raise click.UsageError(f'{option} needs a name on each side of a "=", and got "{pair}".')
    if len(ways) > 1:
        known_lefts, known_rights = lefts(), rights()
        fitting = [way for way in ways if way[0] in known_lefts or way[1] in known_rights]
        ways = fitting or ways
    if len(ways) > 1:
        ways = [way for way in ways if not _cuts_a_comparison(*way)] or ways
    if len(ways) > 1:
        readings = " or ".join(f'"{left}" = "{right}"' for left, right in ways)
        raise click.UsageError(
            f'{option} "{pair}" can mean {readings}. Write \\= for a "=" that is part of a name.'
        )
    return ways[0]


def _cuts_a_comparison(left: str, right: str) -> bool:
    """As when `<=50K` is cut in two."""
    return left.endswith(("<", ">", "!", "=")) or right.startswith("=")


def mapping(
    option: str, pairs: Iterable[str] | None, lefts: Known = tuple, rights: Known = tuple
) -> dict[str, str]:
    result: dict[str, str] = {}
    for pair in pairs or ():
        left, right = split(option, pair, lefts, rights)
        if result.setdefault(left, right) != right:
            raise click.UsageError(f'{option} gives "{left}" both "{result[left]}" and "{right}".')
    return result
