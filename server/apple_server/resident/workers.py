"""The stashes of a pool's workers, as one keeper."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from apple_server.workers.kept import drop_kept, kept_names
from apple_server.workers.pool import Pool


@dataclass(frozen=True)
class Stashes:
    pool: Pool

    def names(self) -> set[str]:
        return set().union(*self.pool.each(kept_names))

    def drop(self, names: Collection[str]) -> None:
        self.pool.each(partial(drop_kept, names))
