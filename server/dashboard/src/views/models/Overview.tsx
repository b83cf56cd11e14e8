import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link } from "wouter";
import { api, body } from "@/api/client";
import { refOf } from "@/api/queries";
import type { Shape } from "@/api/types";
import { LineChart, type Point } from "@/charts/LineChart";
import { figure, moment, some, whole } from "@/format";
import { to } from "@/links";
import { METRICS, type Metric, metricsIn, score } from "@/scores";
import { Aliases, SecurityLabel, Status } from "@/ui/Badge";
import { Card } from "@/ui/Card";
import { Facts, Figures } from "@/ui/Facts";
import { Select } from "@/ui/Field";
import { type Column, Table } from "@/ui/Table";
import { AliasForm } from "./AliasForm";
import { StageGrid } from "./StageGrid";
import type { TabProps } from "./tabs";

export function Overview({ model, versions, version }: TabProps) {
  const metrics = metricsIn(versions.map((one) => one.scores)).slice(0, 2);
  return (
    <>
      <div className="halves">
        <Summary version={version} />
        <Metrics versions={versions} dataset={model.dataset} />
      </div>
      <StageGrid version={version} versions={versions} />
      <Card title="Versions" actions={<AliasForm model={model} version={version} />}>
        <Table
          label="All versions"
          rows={versions}
          most={15}
          isCurrent={(one) => one.version === version.version}
          columns={[
            [
              "Version",
              (one) => (
                <Link href={to.model(one.model, one.version)}>
                  {one.model}:{one.version}
                </Link>
              ),
            ],
            ["Status", (one) => <Status of={one.status} />],
            [
              "Aliases",
              (one) => (
                <span className="row tight">
                  <Aliases names={one.aliases} />
                </span>
              ),
            ],
            [
              "Made by",
              (one) => (
                <span className="unbroken">
                  {one.predecessor ? `an erasure, from ${one.predecessor}` : "training"}
                </span>
              ),
            ],
            ["Records", (one) => whole(one.records), "number"],
            ...metrics.map(
              (metric): Column<Shape<"Version">> => [
                METRICS[metric],
                (one) => score(metric, one.scores?.[metric]),
                "number",
              ],
            ),
            ["Created", (one) => moment(one.created_at), "number"],
          ]}
        />
      </Card>
    </>
  );
}

function Summary({ version }: { version: Shape<"VersionDetail"> }) {
  const { recipe, scores } = version;
  const [headline] = metricsIn([scores]);
  const path = refOf(version);
  const { data: student } = useQuery({
    queryKey: ["teaching", path],
    queryFn: () =>
      body(api.GET("/v1/models/{model}/versions/{version}/teaching", { params: { path } })),
    enabled: Boolean(recipe.teaching) && version.labels.length > 0,
  });
  const epsilon = student?.epsilon ?? recipe.epsilon;
  return (
    <Card
      title={`Version ${version.version}`}
      lead={version.description}
      actions={<Status of={version.status} />}
    >
      <Figures
        of={{
          ...(headline && { [METRICS[headline]]: score(headline, scores?.[headline]) }),
          [recipe.epsilon ? "Noisy count" : "Records"]: whole(version.records),
          Stages: whole(version.stages_total),
          [version.labels.length > 1 ? "ε for each label" : "Epsilon"]: epsilon && figure(epsilon),
        }}
      />
      <Facts
        of={{
          Dataset: <Link href={to.dataset(version.dataset)}>{version.dataset}</Link>,
          Recipe: `${recipe.arch}${recipe.backbone ? ` on ${recipe.backbone.name}` : ""}, placed by ${recipe.place_by}, seed ${recipe.seed}`,
          Teachers: student && (
            <Link href={to.model(...(student.teachers.split(":") as [string, string]))}>
              {student.teachers}
            </Link>
          ),
          Pool: student && <Link href={to.dataset(student.pool)}>{student.pool}</Link>,
          Labels: version.labels.length > 0 && (
            <span className="row tight">
              {version.labels.map((label) => (
                <SecurityLabel key={label} name={label} />
              ))}
            </span>
          ),
          Tags: some(Object.entries(version.tags).map((tag) => tag.join("="))),
          Device: version.device === "cuda" ? "GPU" : "CPU",
          Digest: version.digest && version.labels.length > 0 && (
            <code className="digest">{version.digest}</code>
          ),
        }}
      />
    </Card>
  );
}

function Metrics({ versions, dataset }: { versions: Shape<"Version">[]; dataset: string }) {
  const known = metricsIn(versions.map((one) => one.scores));
  const [chosen, choose] = useState<Metric>();
  const metric = chosen ?? known[0];
  if (!metric) {
    return (
      <Card title="Metrics over versions">
        <p className="muted">
          There are no scores to show. Give {dataset} an evaluation set, and every version is scored
          on it. Scores show to a token that is cleared for the whole dataset.
        </p>
        <pre>apple add {dataset} held-out.csv --evaluation</pre>
      </Card>
    );
  }
  const points = versions.toReversed().flatMap(({ version, scores }): Point[] => {
    const value = scores?.[metric];
    return value == null ? [] : [[version, value]];
  });
  const picker = (
    <Select
      aria-label="Metric"
      value={metric}
      onChange={choose}
      options={known.map((name) => [name, METRICS[name]] as const)}
    />
  );
  return (
    <Card title="Metrics over versions" lead="A revoked version keeps no scores." actions={picker}>
      <LineChart
        label={`${METRICS[metric]} of each version`}
        series={[{ name: METRICS[metric], points }]}
        x={{ name: "Version", isWhole: true, domain: [1, versions[0]?.version ?? 1] }}
        y={{ name: METRICS[metric], format: (value) => score(metric, value) }}
        height={210}
      />
    </Card>
  );
}
