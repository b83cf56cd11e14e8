import { isUnderWay, useJobStages } from "@/api/queries";
import type { Shape } from "@/api/types";
import { count, some, whole } from "@/format";
import { CellGrid } from "@/ui/Cell";
import { Meter } from "@/ui/Meter";
import { Notice } from "@/ui/Notice";
import { rowsOf } from "./stages";

type Job = Shape<"Job">;

const KINDS: Partial<Record<Job["kind"], string>> = {
  train: "training",
  erase: "erasure",
  succeed: "successor",
  verify: "verification",
  score: "scoring",
  distill: "distillation",
};

export const kindOf = ({ kind }: Job) => KINDS[kind] ?? kind;

export function JobProgress({ job }: { job: Job }) {
  const { stages_done, stages_to_do, status, waiting_for } = job;
  const isDone = status === "done";
  let told = `${whole(stages_done)} of ${count(stages_to_do, "stage")}`;
  if (!stages_to_do)
    told = isDone
      ? "No stage had to be trained"
      : isUnderWay(job)
        ? status === "queued"
          ? "Waiting for its turn"
          : "Planning"
        : "";
  return (
    <div className="stack tight">
      <Meter
        isProgress
        label="Stages built"
        value={isDone ? 1 : stages_done}
        most={isDone ? 1 : stages_to_do}
        tone={isDone ? "good" : isUnderWay(job) ? "warn" : "bad"}
      />
      <p className="muted small">{told}</p>
      {waiting_for?.length ? (
        <Notice tone="warn">{`It waits for sites that are offline: ${some(waiting_for)}.`}</Notice>
      ) : null}
    </div>
  );
}

/** They appear one by one, as the workers commit them. */
export function BuiltStages({ job }: { job: Job }) {
  const { data: stages = [] } = useJobStages(job);
  const fresh = job.kind === "erase" ? "rebuilt" : "built";
  if (!stages.length) return null;
  return (
    <CellGrid
      rows={rowsOf(
        stages.map((stage) => ({
          stage,
          fate: stage.state === "clean" || stage.state === "withheld" ? fresh : "destroyed",
        })),
      )}
    />
  );
}
