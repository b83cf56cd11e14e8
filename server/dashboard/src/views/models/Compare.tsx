import { useQuery } from "@tanstack/react-query";
import { GitCompareArrows } from "lucide-react";
import { useState } from "react";
import { api, body } from "@/api/client";
import { refOf } from "@/api/queries";
import type { Shape } from "@/api/types";
import { fixed, NONE, sentence, setting, signed, whole, words } from "@/format";
import { METRICS, type Metric } from "@/scores";
import { SecurityLabel } from "@/ui/Badge";
import { Card } from "@/ui/Card";
import { Empty } from "@/ui/Empty";
import { Figures } from "@/ui/Facts";
import { Select } from "@/ui/Field";
import { Loaded } from "@/ui/Loaded";
import { Table } from "@/ui/Table";
import { baseOf, type TabProps, versionOptions } from "./tabs";

export function Compare({ version, versions }: TabProps) {
  const others = versions.filter((one) => one.version !== version.version);
  const [base, setBase] = useState(String(baseOf({ version, versions }) ?? others.at(-1)?.version));
  const path = refOf(version);
  const diff = useQuery({
    queryKey: ["diff", path, base],
    queryFn: () =>
      body(
        api.GET("/v1/models/{model}/versions/{version}/diff", {
          params: { path, query: { base } },
        }),
      ),
    enabled: others.length > 0,
  });
  if (!others.length) {
    return (
      <Empty Icon={GitCompareArrows} title="It takes two versions">
        Add data and train again, or forget somebody. This then shows what changed in the data, the
        stages, the recipe and the scores.
      </Empty>
    );
  }
  return (
    <>
      <div className="row">
        From
        <Select
          aria-label="Compare with"
          value={base}
          onChange={setBase}
          options={versionOptions(others)}
        />
        to version {version.version}
      </div>
      <Loaded query={diff}>{(found) => <Differences {...found} />}</Loaded>
    </>
  );
}

function Differences({ before, after, data, stages, recipe, metrics }: Shape<"Diff">) {
  const total = (shares: Shape<"Share">[]) =>
    whole(shares.reduce((sum, one) => sum + one.records, 0));
  const changes = [...data.gained, ...data.lost.map((one) => ({ ...one, records: -one.records }))];
  return (
    <div className="halves">
      <Card title="Records">
        <Figures
          of={{ Shared: whole(data.shared), Gained: total(data.gained), Lost: total(data.lost) }}
        />
        {changes.length > 0 && (
          <Table
            label="Sources that differ"
            rows={changes}
            most={8}
            columns={[
              [
                "Source",
                (one) =>
                  one.source ? (
                    <bdi>{one.source}</bdi>
                  ) : (
                    <span className="muted">Erased, and no longer known</span>
                  ),
              ],
              ["Label", (one) => one.label && <SecurityLabel name={one.label} />],
              ["Records", (one) => signed(one.records, 0), "number"],
            ]}
          />
        )}
      </Card>
      <Card title="Stages">
        <Figures
          of={{
            Reused: whole(stages.shared),
            Rebuilt: whole(stages.rebuilt),
            Added: whole(stages.added),
            Dropped: whole(stages.dropped),
          }}
        />
      </Card>
      <Card title="Scores">
        {metrics.length ? (
          <Table
            label="Scores of both"
            rows={metrics}
            most={10}
            columns={[
              ["Metric", ({ name }) => METRICS[name as Metric] ?? sentence(words(name))],
              [before, (one) => fixed(one.before), "number"],
              [after, (one) => fixed(one.after), "number"],
              [
                "Change",
                (one) =>
                  one.before == null || one.after == null ? NONE : signed(one.after - one.before),
                "number",
              ],
            ]}
          />
        ) : (
          <p className="muted">Neither has scores.</p>
        )}
      </Card>
      <Card title="Recipe">
        {recipe.length ? (
          <Table
            label="Settings that differ"
            rows={recipe}
            columns={[
              ["Setting", (one) => one.name],
              [before, (one) => setting(one.before)],
              [after, (one) => setting(one.after)],
            ]}
          />
        ) : (
          <p className="muted">The recipes are the same.</p>
        )}
      </Card>
    </div>
  );
}
