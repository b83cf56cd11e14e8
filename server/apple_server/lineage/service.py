"""The build graph, drawn at the level of sources, shards, versions and exports."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pydantic_core import to_json
from sqlmodel import Session, col, select

from apple.api.lineage import Edge, Node
from apple_server.caller import Caller
from apple_server.fleet.names import left_out_of
from apple_server.lineage.reach import EXPORT, labels_of
from apple_server.lineage.shards import Chain, Feed, chains_of, feeds, shard_node
from apple_server.models.tables import CollectedVersion
from apple_server.storage.tables import UNTAINTED, Alias, Dataset, Model, Source, Stage, Version
from apple_server.students.lineage import student_edges
from apple_server.students.tables import is_student


def lineage(session: Session, caller: Caller, datasets: Sequence[Dataset]) -> bytes:
    """A `Lineage`, as JSON."""
    nodes: list[Node] = []
    edges: list[Edge | Feed] = []
    for dataset in datasets:
        # A shard is known by its last stage, so versions that share it share its node.
        shards: dict[int, Chain] = {}
        nodes += _sources(session, caller, dataset)
        for version, node in _versions(session, caller, dataset):
            nodes.append(node)
            for chain in chains_of(session, caller, version.id):
                head = chain[-1]
                if head.id not in shards:
                    shards[head.id] = chain
                    nodes.append(shard_node(dataset, chain))
                edges.append(Edge(start=f"shard:{head.id}", end=node.id, records=head.seen))
            for export in _exports(session, caller, version, node):
                nodes.append(export)
                edges.append(Edge(start=node.id, end=export.id, records=export.records))
        edges += feeds(session, caller, dataset, shards.values())
    return to_json({"nodes": nodes, "edges": [*edges, *student_edges(session, nodes)]})


def _sources(session: Session, caller: Caller, dataset: Dataset) -> Iterator[Node]:
    own = Source.dataset_id == dataset.id, caller.cleared(col(Source.label))
    for source in session.exec(select(Source).where(*own)):
        yield Node(
            id=f"source:{source.id}",
            kind="source",
            name=source.name,
            dataset=dataset.name,
            label=source.label,
            records=source.records,
            site=source.federated,
            evaluation=source.evaluation,
        )


def _versions(session: Session, caller: Caller, dataset: Dataset) -> Iterator[tuple[Version, Node]]:
    own = Model.dataset_id == dataset.id
    aliases = defaultdict(list)
    for alias in session.exec(select(Alias).join(Model).where(own).order_by(col(Alias.name))):
        aliases[alias.version_id].append(alias.name)
    collected = set(session.exec(select(CollectedVersion.version_id)))
    versions = select(Model.name, Version).join(Version).where(own)
    for model, version in session.exec(versions.order_by(col(Version.id))).all():
        node = Node(
            id=f"version:{version.id}",
            kind="version",
            name=f"{model}:{version.number}",
            dataset=dataset.name,
            records=sum(p["records"] for label, p in version.parts.items() if caller.sees(label)),
            revoked=version.revoked_at is not None,
            left_out=[s.name for s in left_out_of(session, version.id) if caller.sees(s.label)],
            model=model,
            version=version.number,
            aliases=aliases[version.id],
            student=is_student(version),
            collected=version.id in collected,
        )
        yield version, node


def _exports(session: Session, caller: Caller, version: Version, origin: Node) -> Iterator[Node]:
    own = select(Stage).where(Stage.version_id == version.id, Stage.kind == EXPORT)
    for stage in session.exec(own.order_by(col(Stage.id))).all():
        if caller.sees(*labels_of(session, stage)):
            yield Node(
                id=f"export:{stage.id}",
                kind="export",
                name=f"{origin.name} as {stage.backend}",
                dataset=origin.dataset,
                records=stage.seen,
                revoked=stage.state not in UNTAINTED,
                model=origin.model,
                version=origin.version,
            )
