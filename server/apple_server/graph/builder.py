"""Builds the stages that a plan lacks. Training, forgetting and succeeding all come to this."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from sqlmodel import Session

from apple.data.schema import Schema
from apple.errors import AppleError
from apple.federation.cohorts import Gathering, is_cohort, plan
from apple.federation.rounds import require_federable
from apple.graph.plan import Stage
from apple.models.architecture import profile
from apple.models.features import input_width
from apple.recipe import Device, Recipe
from apple_server.graph.cohorts import Cohort, members_in
from apple_server.graph.features import cache_features
from apple_server.graph.launches import launches, work_of
from apple_server.graph.layout import Layout
from apple_server.graph.recording import Recording
from apple_server.graph.rounds import Rounds, await_answers, model_of
from apple_server.graph.shortcuts import amendment, taint_if_overtaken
from apple_server.graph.stages import Found, Progress, Stored, match
from apple_server.graph.supply import Sources, Supply
from apple_server.jobs.lease import Lease
from apple_server.privacy.secrets import noise_secret
from apple_server.resident.workers import Stashes
from apple_server.storage.blobs import BlobGoneError
from apple_server.storage.tables import Job
from apple_server.tasks.training import Assignment, amend, find_backend, train
from apple_server.tuning.applying import kernel_settings, under
from apple_server.workers.pool import Pool

LAUNCH_BYTES = 4 << 30
"""How much input the shards of one launch on a GPU may bring."""

Sequel = Callable[[Session, Job], None]
"""It adds to a commit that a later forget may have spared, and so must look for one itself."""


@dataclass
class Build:
    lease: Lease
    recipe: Recipe
    schema: Schema
    layout: Layout
    device: Device
    kin: int | None
    """The version whose stages are preferred."""
    afresh: bool = False
    progress: list[Progress] = field(default_factory=list)
    supply: Supply = field(init=False)

    def __post_init__(self) -> None:
        if not profile(self.recipe.arch).gpu:
            self.device = "cpu"

    def plan(self) -> None:
        """Finds what is missing, and takes the shortcuts that there are."""
        for piece in self.layout:
            if isinstance(piece, Gathering):
                require_federable(self.recipe, self.schema, piece.sites)
        cache_features(self.lease, self.recipe, self.schema, self.layout, self.device)
        self.find_stored()
        if profile(self.recipe.arch).additive and not self.afresh and self._unfinished():
            # Whatever is wrong will either not matter to the full build, or be reported by it.
            with suppress(AppleError):
                self._take_shortcuts()
        self.supply = Supply(self.lease, self.layout, self._unfinished())

    def train(self, sequel: Sequel | None = None) -> None:
        """The `sequel` joins the transaction of the last stage, unless sites have a part in it."""
        if any(isinstance(piece, Gathering) for piece in self.layout):
            self._train_here(None)
            self._train_at_sites()
        else:
            self._train_here(sequel)

    def _train_here(self, sequel: Sequel | None) -> None:
        pool = self.lease.crew.trainers[self.device]
        if len(list(self._groups(self._unfinished()))) <= pool.size:
            with suppress(BlobGoneError):  # destruction came first, so the slices are stored
                if early := self.supply.early_sources():
                    self._train_on(pool, early, sequel)
                    return
        self._train_on(pool, self.supply.sources(), sequel)

    def _train_on(self, pool: Pool, sources: Sources, sequel: Sequel | None) -> None:
        store, groups = self.lease.store, list(self._groups(self._unfinished()))
        given = store.blobs, self.lease.token, self.recipe, self.schema
        room = store.holder.admit(Stashes(pool)) // pool.size if pool.keeps else 0
        secret = noise_secret(self.lease) if self.recipe.epsilon else b""
        training = partial(train, *given, secret=secret, room=room)
        cores = self.lease.crew.cores_each(len(groups))
        tasks = [
            partial(training, [self._assign(shard, sources) for shard in group], self.device, cores)
            for group in groups
        ]
        tuned = under(kernel_settings(self.lease.store.home, self.stages), tasks)
        # A training gives way to a forget at once. An erasure first ends the stage that it is on,
        # if that is still clean, or a stream of forgets would keep every one of them from ending.
        lease = self.lease
        if lease.urgent:
            lease = lease.despite_forgets(self.supply.is_clean)
        recording = self._recording()
        to_come = sum(len(shard.missing) for group in groups for shard in group)
        self.supply.set_out()
        for step in lease.run(pool, tuned):
            slices = self.supply.rows()
            to_come -= len(step)
            with lease.commit() as (session, job):
                recording.keep(session, job, step, slices)
                if sequel and not to_come:
                    sequel(session, job)
            if to_come:  # else the commit that publishes will tell
                self.lease.confirm()
            elif sequel:
                store.news.ring()

    def _train_at_sites(self) -> None:
        lease, store = self.lease, self.lease.store
        await_answers(lease)
        self.find_stored()  # an answer may have released what was withheld
        with store.db.read() as session:
            rounds = Rounds(lease, model_of(session, lease.job, self.kin), self.recipe, self.schema)
            cohorts = [
                Cohort(
                    shard.chain,
                    members_in(session, lease.job.dataset_id, self.layout[piece].members),
                    shard.missing,
                    store.sealed(shard.head.blob_id) if shard.head else None,
                )
                for shard in self.progress
                if shard.missing and isinstance(piece := shard.chain[0].slice, Gathering)
            ]
        recording = self._recording()
        for trained in rounds.hold(cohorts):
            with lease.commit() as (session, job):
                recording.keep(session, job, [trained], {})
        rounds.require_all()

    @property
    def stages(self) -> list[Stored]:
        return [stage for shard in self.progress for stage in shard.stored]

    @property
    def missing(self) -> list[Stage]:
        return [stage for shard in self.progress for stage in shard.missing]

    @property
    def rows_to_train(self) -> int:
        return sum(stage.seen for stage in self.missing)

    def find_stored(self) -> None:
        chains = plan(self.recipe, self.schema, self.layout)
        with self.lease.store.db.read() as session:
            self.progress = match(session, chains, self.kin, self._is_usable)

    def _is_usable(self, found: Found) -> bool:
        # Only the key of a stage with no records can be that of another dataset's.
        job = self.lease.job
        return found.job_id == job.id if self.afresh else found.dataset_id == job.dataset_id

    def _take_shortcuts(self) -> None:
        lease, recipe, schema, device = self.lease, self.recipe, self.schema, self.device
        if lease.urgent:  # destruction waits for this, so this waits for nothing
            lease = lease.heedless.in_lane("shortcuts")
        pool = lease.crew.trainers[device]
        (backend,) = lease.run(pool, [partial(find_backend, recipe, schema, device)])
        found = [
            amendment(lease, stage, self.layout[stage.slice].members, backend.fingerprint)
            for shard in self._unfinished()
            for stage in shard.missing
            if stage.slice
        ]
        amendments = list(filter(None, found))
        amending = partial(amend, lease.store.blobs, lease.token, recipe, schema)
        cores, recording = lease.crew.cores_each(len(amendments)), self._recording()
        for step in lease.run(pool, [partial(amending, one, device, cores) for one in amendments]):
            with lease.commit() as (session, job):
                (made,) = recording.keep(session, job, step, {})
                taint_if_overtaken(lease, session, made.id)

    def _recording(self) -> Recording:
        """One for all the steps of a run. Made for each, it would go through every shard."""
        return Recording(self.lease, self.recipe, self.device, self.layout, self.progress)

    def _unfinished(self) -> list[Progress]:
        """Of the registry's own shards."""
        return [s for s in self.progress if s.missing and not is_cohort(s.chain[0].shard.index)]

    def _groups(self, shards: list[Progress]) -> Iterator[list[Progress]]:
        """A CPU takes one shard to a worker, the longest first. A GPU takes all that fit."""
        shards.sort(key=work_of, reverse=True)
        if self.device == "cpu":
            return ([shard] for shard in shards)
        room = LAUNCH_BYTES // (4 * max(input_width(self.recipe, self.schema), 256))
        return launches(shards, self.lease.crew.trainers["cuda"].size, room)

    def _assign(self, shard: Progress, sources: Sources) -> Assignment:
        return Assignment(
            stages=shard.missing,
            parent=self.lease.store.sealed(shard.head.blob_id) if shard.head else None,
            slices=[sources[stage.slice] for stage in shard.chain if stage.slice],
        )


def prepare_all(lease: Lease, builds: Sequence[Build]) -> None:
    """After this they need nothing that is tainted."""
    plan_all(builds)
    provide_all(lease, builds)


def plan_all(builds: Sequence[Build]) -> None:
    # Shortcuts first: a later forget ends the planning of the others.
    for build in sorted(builds, key=lambda build: not profile(build.recipe.arch).additive):
        build.plan()


def provide_all(lease: Lease, builds: Sequence[Build]) -> None:
    """Stores the slices that they lack. Another thread may start to train them meanwhile."""
    to_do = len({stage.key for build in builds for stage in build.missing})
    try:
        for turn, build in enumerate(builds):
            build.supply.store(None if turn else to_do)
    except BaseException as error:
        for build in builds:
            build.supply.give_up(error)
        raise
