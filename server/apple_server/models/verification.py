"""The job that replays a version from the remaining records and compares bits.

It trusts no cache: placement, slices and keys are all made again from the blocks.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from apple.api.jobs import Finding, Verification
from apple.data.schema import Schema
from apple.federation.cohorts import is_cohort, plan
from apple.graph.plan import Chain, Shard, Stage
from apple.recipe import Device, Recipe
from apple_kernels.settings import KernelSettings, run_using
from apple_server.datasets.records import remaining
from apple_server.errors import StoreError
from apple_server.graph.cohorts import Cohort, members_in
from apple_server.graph.layout import Layout, lay_out, slices_of
from apple_server.graph.rounds import Rounds
from apple_server.graph.slices import cut_out
from apple_server.graph.stages import stages_of
from apple_server.jobs.lease import Lease
from apple_server.models.versions import recipe_and_schema, require_ready
from apple_server.privacy.secrets import noise_secret
from apple_server.storage import tables
from apple_server.storage.members import union, unpack
from apple_server.storage.store import Store
from apple_server.storage.tables import Job, Model, Version
from apple_server.tasks.training import Assignment, find_backend, read_checkpoint, train
from apple_server.tuning.applying import kernel_settings, under

Place = tuple[Shard, int]


@dataclass(frozen=True)
class Replay:
    """Consecutive stages of one chain that this machine can build as they were built."""

    chain: Chain
    stages: Sequence[Stage]
    device: Device
    settings: KernelSettings


def verification_job(model: Model, version: Version) -> Job:
    parameters = {"version_id": version.id}
    return Job(kind="verify", dataset_id=model.dataset_id, model_id=model.id, parameters=parameters)


def verify(lease: Lease) -> None:
    with lease.store.db.read() as session:
        version = session.get_one(Version, lease.job.parameters["version_id"])
        model = session.get_one(Model, version.model_id)
        require_ready(session, model, version)
        recipe, schema = recipe_and_schema(session, version)
        stored = {(Shard(s.label, s.shard), s.position): s for s in stages_of(session, version.id)}
        claimed = union(unpack(piece.members) for *_, piece in slices_of(session, version.id))
        records = remaining(session, model.dataset_id, claimed)

    layout = lay_out(lease, recipe, schema, records)
    chains = plan(recipe, schema, layout)
    wrong = dict(_faults(lease.store, chains, stored))
    cohorts = [chain for chain in chains if is_cohort(chain[0].shard.index)]
    chains = chains[: len(chains) - len(cohorts)]
    here = _fingerprints(lease, recipe, schema, stored.values())
    foreign = {
        place: f"built on another fingerprint: {stage.fingerprint}"
        for place, stage in stored.items()
        if stage.fingerprint not in here and place not in wrong and not is_cohort(stage.shard)
    }

    faulty = {shard for shard, _ in wrong}
    replays = [
        Replay(chain, list(stages), *means)
        for chain in chains
        if chain[0].shard not in faulty
        for means, stages in groupby(chain, lambda s: here.get(stored[_place(s)].fingerprint))
        if means
    ]
    cohorts = [chain for chain in cohorts if chain[0].shard not in faulty]
    digests = dict(_replay(lease, recipe, schema, layout, replays, stored))
    rounds = Rounds(lease, model.name, recipe, schema)
    digests |= _replay_at_sites(rounds, layout, cohorts, stored, foreign)
    differing = [place for place, digest in digests.items() if digest != stored[place].digest]
    wrong |= dict.fromkeys(differing, "the replay gave other bits")
    matched = len(digests) - len(differing)

    with lease.finish() as (_, job):
        job.result = Verification(
            model=model.name,
            version=version.number,
            verified=matched == len(stored) and not wrong,
            stages_total=len(stored),
            stages_matched=matched,
            mismatched=_findings(wrong),
            not_comparable=_findings(foreign),
        ).model_dump(mode="json")


def _faults(
    store: Store, chains: Sequence[Chain], stored: dict[Place, tables.Stage]
) -> Iterator[tuple[Place, str]]:
    """What can be seen without training, on any fingerprint."""
    planned = {_place(stage): stage.key for chain in chains for stage in chain}
    for place in planned.keys() - stored.keys():
        yield place, "the records call for a stage that the version lacks"
    for place, stage in stored.items():
        try:
            checkpoint = read_checkpoint(store.blobs, store.sealed(stage.blob_id))
        except StoreError as error:
            yield place, str(error)
            continue
        if planned.get(place) != stage.key:
            yield place, "its key does not follow from the remaining records"
        elif checkpoint.digest() != stage.digest:
            yield place, "its stored tensors do not have its digest"


def _fingerprints(
    lease: Lease, recipe: Recipe, schema: Schema, stages: Iterable[tables.Stage]
) -> dict[str, tuple[Device, KernelSettings]]:
    """Those that this machine has, under the settings that the stages were built with."""
    shapes = {recipe, *(recipe.of_shard(segment.shard) for segment in recipe.segments)}
    found = {}
    for stage in {(stage.device, stage.fingerprint): stage for stage in stages}.values():
        device = lease.crew.nearest(stage.device)
        settings = kernel_settings(lease.store.home, [stage])
        tasks = under(settings, [partial(find_backend, s, schema, device) for s in shapes])
        for backend in lease.run(lease.crew.trainers[device], tasks):
            found[backend.fingerprint] = device, settings
    return found


def _replay(
    lease: Lease,
    recipe: Recipe,
    schema: Schema,
    layout: Layout,
    replays: Sequence[Replay],
    stored: dict[Place, tables.Stage],
) -> Iterator[tuple[Place, str]]:
    with lease.commit() as (_, job):
        job.stages_done, job.stages_to_do = 0, sum(len(replay.stages) for replay in replays)
    # Their keys are never stored, so these copies of the rows die with this job.
    rows = cut_out(lease, layout, {s.slice for r in replays for s in r.chain if s.slice})

    secret = noise_secret(lease)

    def assign(replay: Replay) -> Assignment:
        first = replay.stages[0]
        parent = stored.get((first.shard, first.position - 1))
        return Assignment(
            stages=replay.stages,
            parent=lease.store.sealed(parent.blob_id) if parent else None,
            slices=[rows[stage.slice] for stage in replay.chain if stage.slice],
        )

    for device, pool in lease.crew.trainers.items():
        own = [replay for replay in replays if replay.device == device]
        replaying = partial(train, lease.store.blobs, None, recipe, schema, secret=secret)
        cores = lease.crew.cores_each(len(own))
        tasks = [
            partial(run_using, one.settings, partial(replaying, [assign(one)], device, cores))
            for one in own
        ]
        for step in lease.run(pool, tasks):
            with lease.commit() as (_, job):
                job.stages_done += len(step)
            yield from ((_place(trained.stage), trained.digest) for trained in step)


def _replay_at_sites(
    rounds: Rounds,
    layout: Layout,
    chains: Sequence[Chain],
    stored: dict[Place, tables.Stage],
    foreign: dict[Place, str],
) -> dict[Place, str]:
    """Each round from the stored one before it. What cannot be compared goes into `foreign`."""
    lease, digests = rounds.lease, {}
    with lease.commit() as (session, job):
        job.stages_to_do += sum(map(len, chains))
        members = partial(members_in, session, job.dataset_id)
        cohorts = {
            chain[0].shard: Cohort(chain, members(layout[chain[0].slice].members), chain, None)
            for chain in chains
            if chain[0].slice
        }
    for trained in rounds.hold(list(cohorts.values())) if lease.line.link else ():
        place = _place(trained.stage)
        cohorts[trained.stage.shard].head = lease.store.sealed(stored[place].blob_id)
        if trained.backend.fingerprint == stored[place].fingerprint:
            digests[place] = trained.digest
        else:
            foreign[place] = f"built on another fingerprint: {stored[place].fingerprint}"
        with lease.commit() as (_, job):
            job.stages_done += 1
    why = "a site of its cohort took no part" if lease.line.link else "sites need `apple serve`"
    foreign |= {_place(stage): why for cohort in cohorts.values() for stage in cohort.stages}
    return digests


def _place(stage: Stage) -> Place:
    return stage.shard, stage.position


def _findings(reasons: dict[Place, str]) -> list[Finding]:
    return [
        Finding(label=shard.label, shard=shard.index, slice=position, reason=reason)
        for (shard, position), reason in sorted(reasons.items())
    ]
