import { useQueries, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link } from "wouter";
import { useWrite } from "@/api/cache";
import { api, body, everyPage } from "@/api/client";
import type { Shape } from "@/api/types";
import { day, figure, percent, some } from "@/format";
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
  const all = ledgers.map((query, at) => ({ query, dataset: datasets[at] as string }));
  const inUse = all.filter(({ query: { data } }) => data?.releases || data?.budget);
  const cards = (some: typeof all) =>
    some.map(({ query: { data, error }, dataset }) => (
      <Card
        key={dataset}
        title={dataset}
        lead={data && `For each ${data.unit}, at δ = ${data.delta.toExponential()}`}
        actions={data && <BudgetForm ledger={data} />}
      >
        {data ? <Ledger {...data} /> : <Notice>{error?.message}</Notice>}
      </Card>
    ));
  return (
    <>
      {cards(inUse)}
      {inUse.length < all.length && (
        <div className="halves">{cards(all.filter((one) => !inUse.includes(one)))}</div>
      )}
    </>
  );
}

function Ledger({ dataset, epsilon, budget, releases, uncovered }: Shape<"Ledger">) {
  const gap = uncovered.length > 0 && (
    <Notice
      tone={releases ? "warn" : "plain"}
    >{`No epsilon covers ${some(uncovered)}, which had versions with no guarantee.`}</Notice>
  );
  if (!releases && !budget)
    return (
      <p className="muted">
        No private model has been released from it
        {uncovered.length ? `, and no epsilon covers ${some(uncovered)}` : ""}.
      </p>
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
