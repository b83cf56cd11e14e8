"""The source of one variant of the fused kernel.

Branches and files are chosen here, not by the compiler, so that code which a run does not use is
not in its digest. Stored stages name that digest, and can be verified only while it stays the same.
"""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

# The innermost branches, which have no other inside them.
_LINES = r"((?:(?!#if).*\n)*?)"
_BRANCH = re.compile(rf"#if(n?)def (\w+)\n{_LINES}(?:#else\n{_LINES})?#endif\n")
_INCLUDE = re.compile(r'#include "(.+)"')


@cache
def sources(main: str, switches: frozenset[str]) -> dict[str, str]:
    """`main` and the files under `cuda/` that it includes, in the order of their bare names."""

    def branch(found: re.Match[str]) -> str:
        negated, switch, first, second = found.groups("")
        return first if (switch in switches) != bool(negated) else second

    def chosen(text: str) -> str:
        text, count = _BRANCH.subn(branch, text)
        return chosen(text) if count else text

    unread = {path.name: path for path in _walk(files("apple_kernels.mlp") / "cuda")}
    texts, wanted = {}, [main]
    while wanted:
        if path := unread.pop(wanted.pop(), None):
            texts[path.name] = chosen(path.read_text(encoding="utf-8"))
            wanted += _INCLUDE.findall(texts[path.name])
    return dict(sorted(texts.items()))


def _walk(folder: Traversable) -> Iterator[Traversable]:
    for path in folder.iterdir():
        yield from _walk(path) if path.is_dir() else [path]
