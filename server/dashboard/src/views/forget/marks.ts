import type { Shape } from "@/api/types";
import { whole } from "@/format";
import type { Emphasis } from "@/graph/emphasis";
import { type Graph, reach } from "@/graph/graph";
import type { Fate } from "@/ui/Cell";
import type { Foresight } from "./order";

export const doomedIn = ({ stages, exports }: Shape<"Trace">) =>
  [...stages, ...exports].filter(({ state }) => state !== "destroyed");

/** The trace tells where the data is, and the dry run what becomes of each version. */
export function marksOf(graph: Graph, { trace, plan }: Foresight): Emphasis {
  const doomed = new Set(doomedIn(trace).map(({ id }) => id));
  const taken = new Map(trace.sources.map((one) => [`${one.dataset} ${one.name}`, one.records]));
  const revoked = new Map(plan.revoked.map((one) => [`${one.model}:${one.version}`, one]));
  const [lit, remarks] = [new Set<string>(), new Map<string, string>()];
  for (const node of graph.nodes.values()) {
    const records = node.kind === "source" && taken.get(`${node.dataset} ${node.name}`);
    const revocation = node.kind === "version" && revoked.get(node.name);
    const stages = node.kind === "export" ? [Number(node.id.split(":")[1])] : (node.stages ?? []);
    if (records) {
      const share = records < node.records ? `${whole(records)} of` : "all";
      remarks.set(node.id, `${share} ${whole(node.records)} to erase`);
    }
    if (revocation) remarks.set(node.id, revocation.withdrawn ? "to withdraw" : "to revoke");
    if (node.kind === "export" && stages.some((id) => doomed.has(id)))
      remarks.set(node.id, "to destroy");
    if (remarks.has(node.id) || (!node.revoked && stages.some((id) => doomed.has(id))))
      lit.add(node.id);
  }
  const fates = new Map<number, Fate>([...doomed].map((id) => [id, "doomed"]));
  const doubtful = inDoubt(graph, plan).filter(({ id, revoked }) => !revoked && !lit.has(id));
  for (const { id, kind, stages = [] } of doubtful) {
    lit.add(id);
    if (kind !== "shard") remarks.set(id, kind === "source" ? "to ask" : "may go");
    for (const stage of stages) fates.set(stage, "waiting");
  }
  const amber = new Set(doubtful.map(({ id }) => id));
  return lit.size ? { lit, tone: "bad", amber, fates, remarks } : {};
}

/** The sites that would be asked, and all that they feed. Only they know whom they hold. */
function inDoubt(graph: Graph, { sites = [] }: Shape<"Erasure">) {
  const asked = new Set(sites.map(({ dataset, site }) => `${dataset} ${site}`));
  const own = [...graph.nodes.values()].filter(
    ({ kind, dataset, name }) => kind === "source" && asked.has(`${dataset} ${name}`),
  );
  const ids = own.map(({ id }) => id);
  return [...own, ...reach(graph, ids, "downstream")];
}
