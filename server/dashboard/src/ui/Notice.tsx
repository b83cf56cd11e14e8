import { CircleAlert, CircleCheck, Info, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { Tone } from "./Badge";
import { inFormTerms } from "./flags";

const ICONS = { plain: Info, info: Info, good: CircleCheck, warn: TriangleAlert, bad: CircleAlert };

export function Notice({ tone = "plain", children }: { tone?: Tone; children: ReactNode }) {
  const Icon = ICONS[tone];
  return (
    <div className="notice" data-tone={tone} role={tone === "bad" ? "alert" : undefined}>
      <Icon />
      <div>{typeof children === "string" ? withCode(inFormTerms(children)) : children}</div>
    </div>
  );
}

export function Notes({ of = [], tone }: { of?: (string | null | undefined)[]; tone?: Tone }) {
  return [...new Set(of)].filter(Boolean).map((note) => (
    <Notice key={note} tone={tone}>
      {note}
    </Notice>
  ));
}

export function Problem({ of }: { of: Error | null }) {
  return of && <Notice tone="bad">{of.message}</Notice>;
}

/** The server puts commands between backticks. */
function withCode(text: string) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part));
}
