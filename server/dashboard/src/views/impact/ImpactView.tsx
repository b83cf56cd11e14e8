import { Scale } from "lucide-react";
import { TrainModel } from "@/actions/TrainModel";
import type { Shape } from "@/api/types";
import { count, duration, shardName, signed, whole } from "@/format";
import { METRICS, metricsIn, score } from "@/scores";
import { Study, useStudied } from "@/studies/Study";
import { Card } from "@/ui/Card";
import { Empty } from "@/ui/Empty";
import { Figures } from "@/ui/Facts";
import { Loaded } from "@/ui/Loaded";
import { Notes } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { Table } from "@/ui/Table";
import "./impact.css";

const OFFER = {
  Icon: Scale,
  title: "This version has not been measured",
  verb: "Measure the impact",
  about:
    "The version is scored on the evaluation set without each shard, and without each of its largest sources. That may train throw-away models.",
};

export function ImpactView() {
  const { query, picker } = useStudied("/impact");
  return (
    <Page
      title="Impact"
      lead="What each source and shard is worth, and what it costs to forget."
      actions={picker}
    >
      <Loaded query={query}>
        {(path) =>
          path ? (
            <Study key={path.model} kind="impact" path={path} offer={OFFER}>
              {(impact) => <Impact {...impact} />}
            </Study>
          ) : (
            <Empty
              Icon={Scale}
              title="No model to measure"
              action={<TrainModel />}
              command="apple impact risk"
            >
              Train a model on a dataset that has an evaluation set. This then shows what it would
              lose without each source.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function Impact({ scores, measure, sources, shards, notes }: Shape<"Impact">) {
  const lead = `By how much the ${METRICS[measure].replace("Log", "log").replace("Bits", "bits")} is worse without it. Below zero, the model is better off.`;
  const figures = metricsIn([scores]).map((metric) => [
    METRICS[metric],
    score(metric, scores[metric]),
  ]);
  return (
    <>
      <Card>
        <Figures
          of={{ ...Object.fromEntries(figures), "Evaluation records": whole(scores.records) }}
        />
      </Card>
      <Notes of={notes} />
      <Card title="Sources" lead={lead}>
        <Parts
          noun="Source"
          cost="Training to forget it"
          parts={sources.map((one) => ({
            ...one,
            name: one.source,
            why: one.tried ? "nothing is left" : "not tried",
          }))}
        />
      </Card>
      <Card title="Shards" lead={lead}>
        <Parts
          noun="Shard"
          cost="Training to forget a record"
          parts={shards.map((one) => ({ ...one, name: shardName(one), why: "nothing is left" }))}
        />
      </Card>
    </>
  );
}

type Part = Omit<Shape<"ShardImpact">, "shard"> & { name: string; why: string };

function Parts({ noun, cost, parts }: { noun: string; cost: string; parts: Part[] }) {
  const values = parts.map((part) => part.loses ?? 0);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const share = (value: number) => `${(100 * value) / (high - low || 1)}%`;
  const [headline] = metricsIn(parts.map((part) => part.without));
  const bar = (loses: number) => (
    <span className="balance" data-tone={loses < 0 ? "warn" : "good"}>
      <span>
        <i style={{ left: share(-low) }} />
        <b style={{ left: share(Math.min(loses, 0) - low), width: share(Math.abs(loses)) }} />
      </span>
      {signed(loses)}
    </span>
  );
  return (
    <Table
      label={`Impact of each ${noun.toLowerCase()}`}
      rows={parts}
      most={12}
      columns={[
        [noun, ({ name }) => <bdi className="part clipped">{name}</bdi>],
        [
          "Worth",
          ({ loses, why }) => (loses == null ? <span className="muted">{why}</span> : bar(loses)),
        ],
        headline !== undefined && [
          `${METRICS[headline]} without it`,
          ({ without }) => score(headline, without?.[headline]),
          "number",
        ],
        ["Records", ({ records }) => whole(records), "number"],
        [
          cost,
          ({ forget }) =>
            forget.stages
              ? `${count(Math.round(10 * forget.stages) / 10, "stage")}, ${duration(forget.seconds)}`
              : "no training",
          "number",
        ],
      ]}
    />
  );
}
