import createClient from "openapi-fetch";
import type { paths } from "./schema";
import { currentToken, signOut } from "./token";
import type { Shape } from "./types";

/** Its message is the problem's detail, which names the cause and the remedy. */
export class Refusal extends Error {}

const UNREACHABLE = "The registry does not answer. Check that `apple serve` is still running.";

export const api = createClient<paths>({
  baseUrl: ".",
  // An answer may name a source, which may be a person, so the browser must keep none on its disk.
  cache: "no-store",
  querySerializer: { object: { style: "form", explode: true } }, // OpenAPI's own default
});

api.use({
  onRequest({ request }) {
    request.headers.set("Authorization", `Bearer ${currentToken()}`);
  },
  async onResponse({ request, response }) {
    if (response.ok) return;
    const problem: Partial<Shape<"Problem">> = await response.json().catch(() => ({}));
    const detail = problem.detail ?? `The answer was ${response.status} ${response.statusText}.`;
    const isCurrent = request.headers.get("Authorization") === `Bearer ${currentToken()}`;
    if (response.status === 401 && isCurrent) signOut(detail);
    throw new Refusal(detail);
  },
  onError: () => new Error(UNREACHABLE),
});

/** The body of an answer. Any refusal has been thrown already. */
export async function body<Body>(answer: Promise<{ data?: Body }>) {
  return (await answer).data as Body;
}

export type Page<Item> = { items: Item[]; next_cursor?: string | null };
export type Paging = { limit: number; cursor?: string };

export async function everyPage<Item>(page: (query: Paging) => Promise<{ data?: Page<Item> }>) {
  const items: Item[] = [];
  let cursor: string | undefined;
  do {
    const next = await body(page({ limit: 1000, cursor }));
    items.push(...next.items);
    cursor = next.next_cursor ?? undefined;
  } while (cursor);
  return items;
}

/** The parts of a request that sends files. */
export function upload<Options>(files: File[], options: Options) {
  const form = new FormData();
  form.append("options", JSON.stringify(options));
  for (const file of files) form.append("files", file, file.name);
  return { body: { files: files.map((file) => file.name), options }, bodySerializer: () => form };
}

export function save(content: Blob, name: string) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(content);
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
