"""Train on four hospitals, forget a patient and a hospital, and compare with the twin."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from apple.api.base import Body, Problem
from apple.api.datasets import Source
from apple.api.erasures import Erasure
from apple.api.jobs import Built
from apple.api.models import VersionDetail
from apple_clients import launcher
from apple_clients.client import Client
from apple_clients.demo import daemons, hospitals
from apple_clients.errors import ApiError

DATASET, MODEL = "hospitals", "heart"
PATIENT, HOSPITAL = "cleveland-012", "long-beach"
CENTRAL: dict[str, Any] = {"place_by": "source", "shards": "each", "slices": 5}
FEDERATED: dict[str, Any] = {"arch": "mlp", "cohorts": 2, "site_rounds": 4}

Fate = Literal["kept", "retrained", "destroyed"]


class Trained(Body):
    sources: list[Source]
    built: Built
    digest: str | None


class Forgotten(Body):
    kind: Literal["patient", "hospital"]
    name: str
    erasure: Erasure
    fates: dict[str, list[Fate]]
    """For the hospitals of each shard, what became of its stage at each slice or round."""
    old_version: int
    refusal: Problem | None
    """What the registry now says when it is asked for the old version's weights."""
    version: int
    digest: str | None


class Twin(Body):
    records: int
    digest: str | None


class Report(Body):
    trained: Trained
    forgotten: list[Forgotten]
    twin: Twin
    digest: str | None
    """Of the model after both forgets."""
    equal: bool
    credit: str = hospitals.CREDIT


Step = Trained | Forgotten | Report


def play(
    federated: bool = False, encore: Callable[[launcher.Listening], None] | None = None
) -> Generator[Step]:
    """Each step as it ends, and last the report of them all.

    After the report, `encore` gets the registry, which is served until it returns.
    """
    with TemporaryDirectory(prefix="apple-demo-") as scratch, ExitStack() as running:
        folder = Path(scratch)
        everyone = hospitals.write_files(folder / "all")
        server, registry = running.enter_context(
            _registry(folder / "registry", everyone, federated)
        )
        yield (trained := _train(registry, federated))
        yield (patient := _forget(registry, "patient", PATIENT))
        yield (hospital := _forget(registry, "hospital", HOSPITAL))
        if not encore:
            running.close()
        rest = hospitals.write_files(folder / "rest", (PATIENT, HOSPITAL))
        with _registry(folder / "twin", rest, federated) as (_, other):
            twin = _train(other, federated)
        yield Report(
            trained=trained,
            forgotten=[patient, hospital],
            twin=Twin(records=twin.built.records, digest=twin.digest),
            digest=hospital.digest,
            equal=twin.digest is not None and twin.digest == hospital.digest,
        )
        if encore:
            encore(server)


@contextmanager
def _registry(
    home: Path, files: list[Path], federated: bool
) -> Iterator[tuple[launcher.Listening, Client]]:
    with ExitStack() as stack:
        server = stack.enter_context(launcher.embedded(home, sites=federated))
        registry = stack.enter_context(Client(server.url, server.token))
        registry.create_dataset(DATASET, hospitals.SCHEMA)
        if federated:
            stack.enter_context(daemons.running(registry, DATASET, files))
        for file in () if federated else files:
            registry.add(DATASET, file, source=file.stem)
        yield server, registry


def _train(registry: Client, federated: bool) -> Trained:
    # A model this small is done on a CPU before a GPU has woken up.
    built = registry.train(MODEL, DATASET, "cpu", **(FEDERATED if federated else CENTRAL))
    digest = registry.version(MODEL).digest
    return Trained(sources=list(registry.sources(DATASET)), built=built, digest=digest)


def _forget(registry: Client, kind: Literal["patient", "hospital"], name: str) -> Forgotten:
    before = registry.version(MODEL)
    owners = _owners(registry, before)
    if kind == "patient":
        erasure = registry.forget(DATASET, subjects=[name])
    else:
        erasure = registry.forget(DATASET, sources=[name])
    old, new = registry.version(f"{MODEL}:{before.version}"), registry.version(MODEL)
    return Forgotten(
        kind=kind,
        name=name,
        erasure=erasure,
        fates={hospital: _fates(shard, old, new) for shard, hospital in owners.items()},
        old_version=old.version,
        refusal=_refusal(registry, f"{MODEL}:{old.version}"),
        version=new.version,
        digest=new.digest,
    )


def _owners(registry: Client, version: VersionDetail) -> dict[int, str]:
    """Each shard's hospitals."""
    graph = registry.lineage(DATASET)
    names = {node.id: node.name for node in graph.nodes}
    heads = {stage.shard: f"shard:{stage.id}" for stage in version.stages}
    return {
        shard: " + ".join(sorted(names[edge.start] for edge in graph.edges if edge.end == head))
        for shard, head in heads.items()
    }


def _fates(shard: int, old: VersionDetail, new: VersionDetail) -> list[Fate]:
    rebuilt = {stage.slice for stage in new.stages if stage.shard == shard}
    own = sorted((stage for stage in old.stages if stage.shard == shard), key=lambda s: s.slice)
    return [
        "kept" if stage.state == "clean" else "retrained" if stage.slice in rebuilt else "destroyed"
        for stage in own
    ]


def _refusal(registry: Client, ref: str) -> Problem | None:
    try:
        registry.weights(ref)
    except ApiError as error:
        return error.problem
    return None
