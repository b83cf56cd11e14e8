/** From what the form holds to what the API takes. */
import { api, body } from "@/api/client";
import type { Shape } from "@/api/types";

export type Kind = "subjects" | "sources" | "records";
export type Order = {
  way: "subject" | "source" | "list";
  /** Empty for all of them. */
  dataset: string;
  subject: string;
  source: string;
  list: string;
  listKind: Kind;
  reference: string;
  received: string;
  deadline: string;
  audit: boolean;
};
export type Foresight = { order: Order; trace: Shape<"Trace">; plan: Shape<"Erasure"> };

export const BLANK: Order = {
  way: "subject",
  dataset: "",
  subject: "",
  source: "",
  list: "",
  listKind: "subjects",
  reference: "",
  received: "",
  deadline: "",
  audit: false,
};

/** A line is one id as it stands, since an id may hold commas and spaces. */
export function idsOf(order: Order): [Kind, string[]] {
  if (order.way === "subject") return ["subjects", [order.subject]];
  if (order.way === "source") return ["sources", [order.source]];
  const lines = order.list.split("\n").map((line) => line.trim());
  return [order.listKind, [...new Set(lines.filter(Boolean))]];
}

export const isAudited = (order: Order) => order.audit && order.way !== "list";

function partsOf(order: Order) {
  const [kind, ids] = idsOf(order);
  const scope = order.dataset ? { dataset: order.dataset } : { all_datasets: true };
  const local = (date: string, time: string) =>
    date ? new Date(`${date}T${time}`).toISOString() : null;
  const terms = {
    reference: order.reference.trim() || null,
    received_at: local(order.received, "00:00:00"),
    deadline: local(order.deadline, "23:59:59"),
  };
  const selection = { ...scope, [kind]: ids, ...terms, audit: isAudited(order) };
  return { kind, ids, scope, terms, selection };
}

export async function foresee(order: Order): Promise<Foresight> {
  const { kind, ids, scope, selection } = partsOf(order);
  const [trace, plan] = await Promise.all([
    body(api.POST("/v1/trace", { body: { ...scope, [kind]: ids } })),
    body(api.POST("/v1/forget", { body: { ...selection, dry_run: true } })),
  ]);
  return { order, trace, plan };
}

/** Each id of a list gets a request and a receipt of its own, and one retraining serves them all. */
export async function file(order: Order): Promise<Shape<"Erasure">[]> {
  const { kind, ids, scope, terms, selection } = partsOf(order);
  if (ids.length === 1) return [await body(api.POST("/v1/forget", { body: selection }))];
  const requests = ids.map((id) => ({ [kind]: [id], ...terms }));
  return (await body(api.POST("/v1/forget/list", { body: { ...scope, requests } }))).items;
}
