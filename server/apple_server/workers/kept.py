"""What a worker keeps between its tasks. It imports little, so a starting worker can answer."""

from collections.abc import Collection
from typing import Any

from apple.stash import Stash

STASH: Stash[Any] = Stash()


def kept_names() -> set[str]:
    return STASH.names()


def drop_kept(names: Collection[str]) -> None:
    STASH.drop(names)
