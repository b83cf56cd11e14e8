/** Stages as the rows of a grid of shards by slices. */
import type { Shape } from "@/api/types";
import { count, figure, naturally, shardName } from "@/format";
import type { CellRow, Fate } from "@/ui/Cell";

export type Stage = Shape<"Stage">;
export type Fated = { stage: Stage; fate: Fate };

export const MEANINGS = {
  kept: "reused",
  rebuilt: "rebuilt",
  built: "new",
  destroyed: "destroyed",
  waiting: "withheld",
};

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
