"""Throw-away builds. They start from the stages that are stored, and store none of their own.

Their blobs' keys never reach the key store, so they die with the job whatever becomes of it.
"""

from dataclasses import dataclass
from functools import partial

from apple.data.schema import Schema
from apple.graph.plan import Chain, Shard, Stage, plan
from apple.models.architecture import profile
from apple.recipe import Device, Recipe
from apple_server.graph.layout import Layout
from apple_server.graph.slices import cut_out
from apple_server.graph.stages import Progress, match
from apple_server.jobs.lease import Lease
from apple_server.storage.blobs import Sealed
from apple_server.storage.tables import Version
from apple_server.tasks.training import Assignment, train


@dataclass(frozen=True)
class Trained:
    heads: dict[Shard, Sealed]
    times: dict[tuple[Shard, int], float]


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    schema: Schema
    layout: Layout
    device: Device
    progress: list[Progress]

    @classmethod
    def of(
        cls, lease: Lease, version: Version, recipe: Recipe, schema: Schema, layout: Layout
    ) -> "Trial":
        """On the version's device, and with its stages where there is a choice."""
        device = lease.crew.nearest(version.device) if profile(recipe.arch).gpu else "cpu"
        with lease.store.db.read() as session:
            progress = match(session, plan(recipe, schema, layout), version.id)
        return cls(recipe, schema, layout, device, progress)

    @property
    def chains(self) -> list[Chain]:
        return [shard.chain for shard in self.progress]

    @property
    def missing(self) -> list[Stage]:
        return [stage for shard in self.progress for stage in shard.missing]

    def train(self, lease: Lease) -> Trained:
        store = lease.store
        heads = {p.chain[0].shard: store.sealed(p.head.blob_id) for p in self.progress if p.head}
        times = {
            (stage.shard, stage.position): stored.seconds
            for shard in self.progress
            for stage, stored in zip(shard.chain, shard.stored, strict=False)
        }
        unfinished = [shard for shard in self.progress if shard.missing]
        pieces = {stage.slice for shard in unfinished for stage in shard.chain if stage.slice}
        rows = cut_out(lease, self.layout, pieces)
        assignments = [
            Assignment(
                stages=shard.missing,
                parent=heads.get(shard.chain[0].shard),
                slices=[rows[stage.slice] for stage in shard.chain if stage.slice],
            )
            for shard in unfinished
        ]
        # One shard to a task on a GPU too, so that a stage's time is that of a forget.
        training = partial(train, store.blobs, lease.token, self.recipe, self.schema)
        cores = lease.crew.cores_each(len(assignments))
        tasks = [partial(training, [assignment], self.device, cores) for assignment in assignments]
        for step in lease.run(lease.crew.trainers[self.device], tasks):
            for trained in step:
                assert trained.blob
                heads[trained.stage.shard] = trained.blob
                times[trained.stage.shard, trained.stage.position] = trained.seconds
            with lease.commit() as (_, job):
                job.stages_done += len(step)
        return Trained(heads, times)
