"""The slices that a build trains on, which one thread may store while another starts to train."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future

from sqlmodel import Session, col, select

from apple.graph.plan import Slice
from apple_server.graph.layout import Layout
from apple_server.graph.slices import provide, uncut
from apple_server.graph.stages import Progress
from apple_server.jobs.lease import Lease
from apple_server.storage import tables
from apple_server.storage.blobs import Sealed
from apple_server.storage.database import among
from apple_server.storage.tables import State
from apple_server.tasks.training import Uncut

EARLY_CUTS = 4
"""With more slices to cut, a worker would not have read them before they are destroyed."""
HEAD_START_SECONDS = 0.02
"""How long the storing waits for the training to set out, whose thread it would slow down."""

Sources = dict[Slice, Sealed | Uncut]


class Supply:
    def __init__(self, lease: Lease, layout: Layout, shards: Sequence[Progress]) -> None:
        """For the `shards` that the registry trains itself."""
        self._lease, self._layout = lease, layout
        self._pieces = [stage.slice for shard in shards for stage in shard.chain if stage.slice]
        self._stored: Future[dict[bytes, tables.Slice]] = Future()
        self._set_out = threading.Event()

    def set_out(self) -> None:
        """The training has its sources, or needs the stored ones."""
        self._set_out.set()

    def give_way(self) -> None:
        self._set_out.wait(HEAD_START_SECONDS)

    def store(self, to_do: int | None) -> None:
        self._stored.set_result(provide(self._lease, self._layout, self._pieces, to_do))

    def give_up(self, error: BaseException) -> None:
        if not self._stored.done():
            self._stored.set_exception(error)

    def rows(self) -> dict[bytes, tables.Slice]:
        """By key. It waits until they are stored, so never call it first in a transaction."""
        return self._stored.result()

    def sources(self) -> Sources:
        self.set_out()
        sealed, rows = self._lease.store.sealed, self.rows()
        return {piece: sealed(rows[piece.key].blob_id) for piece in self._pieces}

    def early_sources(self) -> Sources | None:
        """Those that need no waiting. A blob of them may be destroyed before it has been read."""
        if self._stored.done():
            return None
        found: Sources = {}
        for piece in self._pieces:
            if not (source := uncut(self._lease.store, self._layout, piece)):
                return None
            found[piece] = source
        cuts = sum(isinstance(source, Uncut) for source in found.values())
        return found if cuts <= EARLY_CUTS else None

    def is_clean(self, session: Session) -> bool:
        """Every stage that is trained on them descends from these slices alone."""
        if not self._stored.done():
            return False
        own = among(col(tables.Slice.id), [piece.id for piece in self.rows().values()])
        return set(session.exec(select(tables.Slice.state).where(own))) <= {State.CLEAN}
