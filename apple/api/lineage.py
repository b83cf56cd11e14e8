"""Which data is in which model."""

from typing import Literal

from apple.api.base import Body


class Node(Body):
    id: str
    kind: Literal["source", "shard", "version"]
    name: str
    dataset: str
    label: str | None = None
    records: int
    revoked: bool = False


class Edge(Body):
    start: str
    end: str
    records: int


class Lineage(Body):
    nodes: list[Node]
    edges: list[Edge]
