"""What a process keeps between calls, in a bounded room and by the name of what it came from."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")
Place = tuple[str, Hashable]
"""The name of an item's origin, and the form that it is in."""


@dataclass(frozen=True)
class _Kept(Generic[Item]):
    item: Item
    size: int
    wipe: Callable[[], None]


class Stash(Generic[Item]):
    """The least recently used item leaves first. Each is wiped as it leaves."""

    def __init__(self, room: int = 0) -> None:
        self.room = room
        """In bytes."""
        self.lock = threading.RLock()
        """While it is held nothing is wiped, and nobody learns the names."""
        self._kept: OrderedDict[Place, _Kept[Item]] = OrderedDict()
        self._used = 0
        self.listings = 0
        """How often its names were asked for. What was being loaded at such a time must not be
        kept: whoever asked may have been looking for it."""

    def find(self, place: Place) -> Item | None:
        with self.lock:
            if place not in self._kept:
                return None
            self._kept.move_to_end(place)
            return self._kept[place].item

    def put(
        self, place: Place, item: Item, size: int, wipe: Callable[[], None] = lambda: None
    ) -> None:
        """One that is larger than the room is wiped at once, and displaces nothing."""
        with self.lock:
            if size > self.room:
                wipe()
                return
            if place in self._kept:
                self._remove(place)
            self._kept[place] = _Kept(item, size, wipe)
            self._used += size
            while self._used > self.room:
                self._remove(next(iter(self._kept)))

    def fetch(self, place: Place, load: Callable[[], Item], size: Callable[[Item], int]) -> Item:
        """For items that need no wiping. It loads without the lock, and so holds up nobody."""
        listings = self.listings
        if (item := self.find(place)) is None:
            item = load()
            with self.lock:
                if listings == self.listings:
                    self.put(place, item, size(item))
        return item

    def names(self) -> set[str]:
        with self.lock:
            self.listings += 1
            return {name for name, _ in self._kept}

    def drop(self, names: Collection[str]) -> None:
        with self.lock:
            for place in [place for place in self._kept if place[0] in names]:
                self._remove(place)

    def clear(self) -> None:
        with self.lock:
            self.drop({name for name, _ in self._kept})

    def _remove(self, place: Place) -> None:
        kept = self._kept[place]
        kept.wipe()  # first, so that one that cannot be wiped is still listed
        del self._kept[place]
        self._used -= kept.size
