"""The stash of a process that predicts."""

import gc
from collections.abc import Callable, Collection
from weakref import WeakValueDictionary

from apple.stash import Item, Place, Stash


class Opened(Stash[Item]):
    """It answers for each item until that is freed, and not only while it keeps it.

    A failed request's traceback can hold one in a cycle, which the collector seldom visits.
    """

    def __init__(self) -> None:
        super().__init__()
        self._living: WeakValueDictionary[tuple[str, int], Item] = WeakValueDictionary()

    def fetch(self, place: Place, load: Callable[[], Item], size: Callable[[Item], int]) -> Item:
        def load_and_note() -> Item:
            item = load()
            with self.lock:
                self._living[place[0], id(item)] = item
            return item

        return super().fetch(place, load_and_note, size)

    def names(self) -> set[str]:
        with self.lock:
            return super().names() | {name for name, _ in self._living}

    def drop(self, names: Collection[str]) -> None:
        super().drop(names)
        with self.lock:
            lingers = any(name in names for name, _ in self._living)
        if lingers:  # a full collection would slow every forget down
            gc.collect()
