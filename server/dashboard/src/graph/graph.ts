/** The lineage as it is drawn: each node in a column and a lane, and a student as one node. */
import type { Shape } from "@/api/types";

export type Edge = Shape<"Edge">;
export type Node = Shape<"Node"> & {
  column: number;
  /** The model beside whose versions it stands. A source has none. */
  lane: string;
  /** An alias names it, or a version that it belongs to. */
  isCurrent: boolean;
  /** The number of the last version that it belongs to. 0 for a source, and for a current shard. */
  newest: number;
};
export type Graph = {
  nodes: Map<string, Node>;
  edges: Edge[];
  from: Map<string, Edge[]>;
  into: Map<string, Edge[]>;
};

export const HEADINGS = [
  "Sources and sites",
  "Shards",
  "Versions",
  "Students and exports",
  "Exports",
];

export function graphOf(lineage: Shape<"Lineage">): Graph {
  const nodes = new Map<string, Node>(
    lineage.nodes.map((node) => [
      node.id,
      { ...node, column: 0, lane: "", isCurrent: true, newest: node.version ?? 0 },
    ]),
  );
  const graph = linked(nodes, withoutStudentsShards(nodes, lineage.edges));
  const all = [...nodes.values()];
  const neighbours = (edges: Edge[] | undefined, end: "start" | "end") =>
    (edges ?? []).flatMap((edge) => nodes.get(edge[end]) ?? []);

  for (const node of all.filter(({ kind }) => kind === "version")) {
    const feeding = node.student ? neighbours(graph.into.get(node.id), "start") : [];
    const teachers = feeding.find(({ kind }) => kind === "version");
    node.column = node.student ? 3 : 2;
    node.lane = teachers?.lane || (teachers ?? node).model || "";
    node.isCurrent = Boolean(node.aliases?.length);
  }
  for (const node of all.filter(({ kind }) => kind === "shard" || kind === "export")) {
    const versions =
      node.kind === "shard"
        ? neighbours(graph.from.get(node.id), "end")
        : neighbours(graph.into.get(node.id), "start");
    const version = versions.findLast(({ isCurrent }) => isCurrent) ?? versions.at(-1);
    node.column = node.kind === "shard" ? 1 : (version?.column ?? 2) + 1;
    node.lane = version?.lane ?? "";
    node.isCurrent = version?.isCurrent ?? false;
    if (!node.isCurrent) node.newest = version?.newest ?? 0;
  }
  return graph;
}

/** A student has one shard, which would only repeat it. Its edges go to the student itself. */
function withoutStudentsShards(nodes: Map<string, Node>, edges: Edge[]) {
  const students = new Set([...nodes.values()].filter((node) => node.student).map(({ id }) => id));
  if (!students.size) return edges;
  const own = Map.groupBy(
    edges.filter(({ end }) => students.has(end)),
    ({ start }) => start,
  );
  for (const shard of own.keys()) nodes.delete(shard);
  return edges
    .filter(({ start }) => !own.has(start))
    .flatMap((edge) => own.get(edge.end)?.map(({ end }) => ({ ...edge, end })) ?? edge);
}

function linked(nodes: Map<string, Node>, edges: Edge[]): Graph {
  const from = Map.groupBy(edges, ({ start }) => start);
  return { nodes, edges, from, into: Map.groupBy(edges, ({ end }) => end) };
}

export function partOf(graph: Graph, keeps: (node: Node) => boolean): Graph {
  const nodes = new Map([...graph.nodes].filter(([, node]) => keeps(node)));
  if (nodes.size === graph.nodes.size) return graph;
  return linked(
    nodes,
    graph.edges.filter(({ start, end }) => nodes.has(start) && nodes.has(end)),
  );
}

/** All that these nodes feed, or all that feeds them. */
export function reach(graph: Graph, ids: string[], way: "downstream" | "upstream") {
  const [edges, far] =
    way === "downstream" ? [graph.from, "end" as const] : [graph.into, "start" as const];
  const found = new Set(ids);
  for (const id of found) {
    for (const edge of edges.get(id) ?? []) found.add(edge[far]);
  }
  for (const id of ids) found.delete(id);
  return [...found].flatMap((id) => graph.nodes.get(id) ?? []);
}

export function nounOf(node: Shape<"Node">) {
  if (node.site) return node.kind === "source" ? "site" : "cohort";
  return node.student ? "student" : node.kind;
}

/** How many nodes there are of each kind, from left to right. */
export function tally(nodes: Node[]) {
  return [
    ...Map.groupBy(
      nodes.toSorted((a, b) => a.column - b.column),
      nounOf,
    ),
  ];
}
