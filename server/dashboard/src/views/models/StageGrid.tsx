import { useVersion } from "@/api/queries";
import { shardName, whole } from "@/format";
import { type Fated, MEANINGS, rowsOf, type Stage } from "@/jobs/stages";
import { Card } from "@/ui/Card";
import { CellGrid, type Fate, Legend } from "@/ui/Cell";
import { Loaded } from "@/ui/Loaded";
import { baseOf, type TabProps } from "./tabs";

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
