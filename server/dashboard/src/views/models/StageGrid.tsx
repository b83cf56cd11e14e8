import { useVersion } from "@/api/queries";
import type { Shape } from "@/api/types";
import { count, figure, naturally, shardName, whole } from "@/format";
import { Card } from "@/ui/Card";
import { CellGrid, type CellRow, type Fate, Legend } from "@/ui/Cell";
import { Loaded } from "@/ui/Loaded";
import type { TabProps } from "./ModelView";

type Stage = Shape<"Stage">;
export type Fated = { stage: Stage; fate: Fate };

const MEANINGS = {
  kept: "reused",
  rebuilt: "rebuilt",
  built: "new",
  destroyed: "destroyed",
  waiting: "withheld",
};

/** The version that it succeeded, or else the one before it. */
export function baseOf({ version, versions }: Omit<TabProps, "model">) {
  return version.predecessor ?? versions.find((one) => one.version < version.version)?.version;
}

export function StageGrid({ version, versions }: Omit<TabProps, "model">) {
  const number = baseOf({ version, versions });
  const base = useVersion({ model: version.model, version: String(number) }, number !== undefined);
  const before = { ...base, data: number === undefined ? [] : base.data?.stages };
  const against = number === undefined ? "" : ` It is held against version ${number}.`;
  return (
    <Card
      title="Shards by slices"
      lead={`Each cell is a stage: a shard’s checkpoint after a slice, or a cohort’s after a round.${against}`}
    >
      <Loaded query={before}>{(stages) => <Grid fated={fatesOf(version.stages, stages)} />}</Loaded>
    </Card>
  );
}

function Grid({ fated }: { fated: Fated[] }) {
  if (!fated.length)
    return <p className="muted">It has no stage that this token is cleared for.</p>;
  const tally = [...Map.groupBy(fated, ({ fate }) => fate as keyof typeof MEANINGS)];
  return (
    <>
      <CellGrid rows={rowsOf(fated)} />
      <Legend
        of={Object.fromEntries(
          tally.map(([fate, own]) => [fate, `${whole(own.length)} ${MEANINGS[fate]}`]),
        )}
      />
    </>
  );
}

function fatesOf(own: Stage[], before: Stage[]): Fated[] {
  const placeOf = (stage: Stage) => `${shardName(stage)} ${stage.slice}`;
  const isGone = ({ state }: Stage) => state === "destroyed" || state === "tainted";
  const former = new Map(before.map((stage) => [placeOf(stage), stage.id]));
  const places = new Set(own.map(placeOf));
  function fateOf(stage: Stage): Fate {
    if (isGone(stage)) return "destroyed";
    if (stage.state === "withheld") return "waiting";
    if (!former.has(placeOf(stage))) return "built";
    return former.get(placeOf(stage)) === stage.id ? "kept" : "rebuilt";
  }
  const unreplaced = before.filter((stage) => isGone(stage) && !places.has(placeOf(stage)));
  return [...own, ...unreplaced].map((stage) => ({ stage, fate: fateOf(stage) }));
}

export function rowsOf(fated: Fated[]): CellRow[] {
  const shards = [...Map.groupBy(fated, ({ stage }) => shardName(stage))];
  return shards
    .sort(([a], [b]) => naturally(a, b))
    .map(([name, own]) => ({
      name,
      cells: own
        .sort((a, b) => a.stage.slice - b.stage.slice)
        .map((one) => ({ key: String(one.stage.id), fate: one.fate, title: titleOf(one) })),
    }));
}

function titleOf({ stage, fate }: Fated) {
  const step = `${stage.kind === "round" ? "Round" : "Slice"} ${stage.slice}`;
  const loss = stage.loss == null ? "" : `, loss ${figure(stage.loss)}`;
  return `${step}: ${MEANINGS[fate as keyof typeof MEANINGS]}, ${count(stage.records, "record")} seen${loss}`;
}
