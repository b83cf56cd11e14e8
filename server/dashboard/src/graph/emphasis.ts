import { createContext } from "react";
import type { Fate } from "@/ui/Cell";

/** What a view wants to stand out on the graph. */
export type Emphasis = {
  lit?: Set<string>;
  /** Of the lit nodes: they are connected to the selection, or an erasure reaches them. */
  tone?: "good" | "bad";
  /** Lit nodes that were built in place of what was destroyed, or whose fate is still open. */
  amber?: Set<string>;
  selected?: string;
  /** By a stage's id, where it is not simply kept or destroyed. */
  fates?: Map<number, Fate>;
  /** By a node's id, in place of its count of records. */
  remarks?: Map<string, string>;
};

type Handling = Emphasis & { onSelect?: (id?: string) => void; onToggle: (id: string) => void };

export const CanvasContext = createContext<Handling>({ onToggle() {} });
