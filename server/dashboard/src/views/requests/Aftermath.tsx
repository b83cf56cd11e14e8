import { useMemo } from "react";
import { useLineage } from "@/api/queries";
import type { Shape } from "@/api/types";
import { Canvas } from "@/graph/Canvas";
import type { Emphasis } from "@/graph/emphasis";
import { type Graph, graphOf, partOf } from "@/graph/graph";
import { type Fate, Legend } from "@/ui/Cell";
import { Loaded } from "@/ui/Loaded";

/** The versions that an erasure revoked and their successors, on the graph as it stands. */
export function Aftermath({ erasure: { revoked } }: { erasure: Shape<"Erasure"> }) {
  const lineage = useLineage();
  const drawn = useMemo(
    () => lineage.data && marked(graphOf(lineage.data), revoked),
    [lineage.data, revoked],
  );
  const legend = (
    <Legend of={{ kept: "Reused", destroyed: "Destroyed", rebuilt: "Rebuilt without the data" }} />
  );
  return (
    <Loaded query={{ ...lineage, data: drawn }}>
      {(props) => <Canvas {...props} legend={legend} isEmbedded />}
    </Loaded>
  );
}

function marked(whole: Graph, revocations: Shape<"Revocation">[]) {
  const versions = new Map(
    [...whole.nodes.values()]
      .filter(({ kind }) => kind === "version")
      .map((node) => [node.name, node]),
  );
  const shardsOf = (id = "") =>
    (whole.into.get(id) ?? [])
      .flatMap(({ start }) => whole.nodes.get(start) ?? [])
      .filter(({ kind }) => kind === "shard");
  const [lit, anew, fates] = [new Set<string>(), new Set<string>(), new Map<number, Fate>()];
  const [involved, datasets] = [new Set<string>(), new Set<string>()];

  for (const { model, version, successor } of revocations) {
    const [old, heir] = [
      versions.get(`${model}:${version}`),
      versions.get(`${model}:${successor}`),
    ];
    if (!old) continue;
    const [before, after] = [shardsOf(old.id), shardsOf(heir?.id)];
    datasets.add(old.dataset);
    for (const node of [old, ...before, ...after, ...(heir ? [heir] : [])]) involved.add(node.id);
    // A shard that the successor took over was spared, even if a later erasure has reached it.
    for (const node of [old, ...before])
      if (node.revoked && !after.includes(node)) lit.add(node.id);
    for (const { end } of whole.from.get(old.id) ?? []) {
      if (whole.nodes.get(end)?.kind === "export") lit.add(end);
    }
    const inherited = new Set(before.flatMap((shard) => shard.stages ?? []));
    for (const shard of after.filter((one) => !before.includes(one))) {
      anew.add(shard.id);
      for (const stage of shard.stages?.slice(0, shard.intact) ?? []) {
        if (!inherited.has(stage)) fates.set(stage, "rebuilt");
      }
    }
    if (heir) anew.add(heir.id);
  }
  const emphasis: Emphasis = { lit: new Set([...lit, ...anew]), tone: "bad", amber: anew, fates };
  const graph = partOf(
    whole,
    ({ id, kind, dataset }) =>
      involved.has(id) || lit.has(id) || (kind === "source" && datasets.has(dataset)),
  );
  // Whatever has been trained since, these are what the request is about, and none is folded away.
  for (const node of graph.nodes.values())
    Object.assign(node, { isCurrent: true, newest: node.version ?? 0 });
  return { graph, emphasis };
}
