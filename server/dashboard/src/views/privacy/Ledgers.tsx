import { useQueries, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link } from "wouter";
import { useWrite } from "@/api/cache";
import { api, body, everyPage } from "@/api/client";
import type { Shape } from "@/api/types";
import { day, figure, NONE, percent, some } from "@/format";
import { to } from "@/links";
import { useRole } from "@/session/holder";
import { Card } from "@/ui/Card";
import { Figures } from "@/ui/Facts";
import { Form, Input } from "@/ui/Field";
import { Loaded } from "@/ui/Loaded";
import { Meter } from "@/ui/Meter";
import { Notice, Problem } from "@/ui/Notice";
import { Table } from "@/ui/Table";

const BUDGET = "/v1/datasets/{dataset}/budget";
const NEARLY = 0.8;

export function Ledgers({ datasets }: { datasets: string[] }) {
  const ledgers = useQueries({
    queries: datasets.map((dataset) => ({
      queryKey: ["ledger", dataset],
      queryFn: () =>
        body(api.GET("/v1/datasets/{dataset}/ledger", { params: { path: { dataset } } })),
    })),
  });
  if (ledgers.some((ledger) => ledger.isPending))
    return <Loaded query={{ data: undefined, error: null, refetch() {} }}>{() => null}</Loaded>;
  const idle = ledgers.flatMap(({ data }) => (data && !data.releases && !data.budget ? data : []));
  return (
    <>
      {ledgers.map(
        ({ data, error }, at) =>
          (!data || !idle.includes(data)) && (
            <Card
              key={datasets[at]}
              title={datasets[at]}
              lead={data && termsOf(data)}
              actions={data && <BudgetForm ledger={data} />}
            >
              {data ? <Ledger {...data} /> : <Notice>{error?.message}</Notice>}
            </Card>
          ),
      )}
      {idle.length > 0 && <Idle ledgers={idle} />}
    </>
  );
}

const termsOf = ({ unit, delta }: Shape<"Ledger">) =>
  `For each ${unit}, at δ = ${delta.toExponential()}`;

function Idle({ ledgers }: { ledgers: Shape<"Ledger">[] }) {
  const maySet = useRole();
  return (
    <Card
      title="Nothing spent"
      lead="These datasets have no budget, and no private model has been released from them."
    >
      <Table
        label="Datasets with nothing spent"
        rows={ledgers}
        most={8}
        columns={[
          ["Dataset", ({ dataset }) => <Link href={to.dataset(dataset)}>{dataset}</Link>],
          ["No ε covers", ({ uncovered }) => some(uncovered) || NONE],
          maySet && ["Budget", (one) => <BudgetForm key={one.dataset} ledger={one} />, "number"],
        ]}
      />
    </Card>
  );
}

function Ledger({ dataset, epsilon, budget, releases, uncovered }: Shape<"Ledger">) {
  const gap = uncovered.length > 0 && (
    <Notice
      tone={releases ? "warn" : "plain"}
    >{`No epsilon covers ${some(uncovered)}, which had versions with no guarantee.`}</Notice>
  );
  const share = budget ? epsilon / budget.epsilon || 0 : 0;
  return (
    <div className="halves">
      <div className="stack">
        <Figures
          of={{
            "ε spent": figure(epsilon),
            Budget: budget ? figure(budget.epsilon) : "none",
            Used: budget && budget.epsilon > 0 && percent(share),
          }}
        />
        {budget && (
          <Meter
            label={`Budget of ${dataset} that is spent`}
            value={epsilon}
            most={budget.epsilon}
            tone={share >= 1 ? "bad" : share >= NEARLY ? "warn" : "good"}
          />
        )}
        <p className="muted small">
          Releases compose to less than their sum. A forget is never refused, but a model that the
          budget cannot rebuild is withdrawn.
        </p>
        {gap}
      </div>
      {releases > 0 && <Releases dataset={dataset} />}
    </div>
  );
}

function Releases({ dataset }: { dataset: string }) {
  const releases = useQuery({
    queryKey: ["releases", dataset],
    queryFn: () =>
      everyPage((query) =>
        api.GET("/v1/datasets/{dataset}/ledger/releases", { params: { path: { dataset }, query } }),
      ),
  });
  return (
    <div className="stack">
      <Loaded query={releases}>
        {(rows) => (
          <Table
            label={`Releases from ${dataset}`}
            rows={rows.toReversed()}
            most={5}
            columns={[
              [
                "Release",
                ({ model, version }) => (
                  <Link href={to.model(model, version)}>
                    {model}:{version}
                  </Link>
                ),
              ],
              ["Method", ({ method }) => <span className="unbroken">{method.toUpperCase()}</span>],
              ["Cause", ({ cause }) => (cause === "erase" ? "erasure" : "training")],
              ["ε alone", ({ epsilon }) => figure(epsilon), "number"],
              ["On", ({ at }) => day(at), "number"],
            ]}
          />
        )}
      </Loaded>
    </div>
  );
}

function BudgetForm({ ledger: { dataset, budget, delta } }: { ledger: Shape<"Ledger"> }) {
  const [epsilon, setEpsilon] = useState<string>();
  const params = { path: { dataset } };
  const change = useWrite(
    () =>
      epsilon
        ? api.PUT(BUDGET, { params, body: { epsilon: Number(epsilon), delta } })
        : api.DELETE(BUDGET, { params }),
    () => setEpsilon(undefined),
  );
  if (!useRole()) return null;
  if (epsilon === undefined) {
    return (
      <button type="button" onClick={() => setEpsilon(String(budget?.epsilon ?? ""))}>
        {budget ? "Change the budget" : "Set a budget"}
      </button>
    );
  }
  return (
    <Form className="row" onSubmit={change.mutate}>
      <Input
        autoFocus
        aria-label={`Budget of ${dataset}`}
        placeholder="No budget"
        type="number"
        step="any"
        min={0}
        value={epsilon}
        onChange={setEpsilon}
      />
      <button type="submit" disabled={change.isPending}>
        Save
      </button>
      <Problem of={change.error} />
    </Form>
  );
}
