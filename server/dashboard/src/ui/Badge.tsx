import { Lock } from "lucide-react";
import type { ReactNode } from "react";
import { words } from "@/format";

export type Tone = "plain" | "good" | "warn" | "bad" | "info";

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ReactNode }) {
  return (
    <span className="badge" data-tone={tone}>
      {children}
    </span>
  );
}

const TONES: Record<string, Tone> = {
  ready: "good",
  done: "good",
  online: "good",
  acknowledged: "good",
  replaced: "good",
  destroyed: "good",
  running: "warn",
  queued: "warn",
  waiting: "warn",
  pending: "warn",
  asked: "warn",
  offline: "warn",
  out_of_reach: "warn",
  invited: "info",
  revoked: "bad",
  failed: "bad",
  overdue: "bad",
};

/** Of a version, a job, a request, a site or a copy. */
export function Status({ of }: { of: string }) {
  return (
    <Badge tone={TONES[of]}>
      <span className={of === "running" ? "dot busy" : "dot"} />
      {words(of)}
    </Badge>
  );
}

/** A reader is not cleared for it by default. */
export const isGuarded = (label: string) => label !== "public" && label !== "internal";

/** A student's label joins all those that went into it. */
export function SecurityLabel({ name }: { name: string }) {
  return name.split("+").map((label) => (
    <Badge key={label} tone={isGuarded(label) ? "info" : "plain"}>
      {isGuarded(label) && <Lock />}
      <span className="clipped">{label}</span>
    </Badge>
  ));
}

export function Aliases({ names }: { names: string[] }) {
  return names.map((name) => (
    <Badge key={name} tone="good">
      @{name}
    </Badge>
  ));
}
