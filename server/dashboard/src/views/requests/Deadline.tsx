import type { Shape } from "@/api/types";
import { day, fromNow } from "@/format";
import { Badge } from "@/ui/Badge";

const SOON = 7 * 86_400_000;

export const isOpen = (erasure: Shape<"Erasure">) => ["running", "failed"].includes(erasure.status);

export function Deadline({ of: erasure }: { of: Shape<"Erasure"> }) {
  const { deadline, overdue } = erasure;
  if (!deadline) return null;
  const isSoon = Date.parse(deadline) - Date.now() < SOON;
  return (
    <span className="row unbroken">
      {day(deadline)}
      {overdue && <Badge tone="bad">{isOpen(erasure) ? "overdue" : "ended late"}</Badge>}
      {!overdue && isOpen(erasure) && (
        <Badge tone={isSoon ? "warn" : "plain"}>{fromNow(deadline)}</Badge>
      )}
    </span>
  );
}

export const statusOf = (erasure: Shape<"Erasure">) =>
  erasure.waiting_for?.length ? "waiting" : erasure.status;
