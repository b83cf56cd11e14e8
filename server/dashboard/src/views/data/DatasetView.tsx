import { useQuery } from "@tanstack/react-query";
import { Link, useParams } from "wouter";
import { AddData } from "@/actions/AddData";
import { TrainModel } from "@/actions/TrainModel";
import { api, body } from "@/api/client";
import { useModels, useSources } from "@/api/queries";
import { day, naturally, whole } from "@/format";
import { to } from "@/links";
import { SecurityLabel } from "@/ui/Badge";
import { Card } from "@/ui/Card";
import { Figures } from "@/ui/Facts";
import { Loaded } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Table } from "@/ui/Table";
import { SchemaTable } from "./SchemaTable";

export function DatasetView() {
  const { dataset = "" } = useParams();
  const found = useQuery({
    queryKey: ["dataset", dataset],
    queryFn: () => body(api.GET("/v1/datasets/{dataset}", { params: { path: { dataset } } })),
  });
  const models = useModels().data?.filter((model) => model.dataset === dataset);
  const actions = found.data && (
    <>
      <AddData dataset={dataset} isMinor />
      <TrainModel dataset={dataset} />
    </>
  );
  return (
    <Page title={dataset} back={["Data", "/data"]} actions={actions}>
      <Loaded query={found}>
        {({ records, sources, schema, schema_version }) => (
          <div className="halves tops">
            <div className="stack">
              <Card>
                <Figures
                  of={{ Records: whole(records), Sources: whole(sources), Models: models?.length }}
                />
                {models?.length ? (
                  <p className="row">
                    {models.map(({ name }) => (
                      <Link key={name} href={to.model(name)}>
                        {name}
                      </Link>
                    ))}
                  </p>
                ) : null}
              </Card>
              <Sources dataset={dataset} />
            </div>
            <Card
              title="Schema"
              lead={
                schema &&
                `Version ${schema_version}. It holds no statistics and no value of a feature.`
              }
            >
              {schema ? (
                <SchemaTable schema={schema} />
              ) : (
                <p className="muted">The first upload will propose one.</p>
              )}
            </Card>
          </div>
        )}
      </Loaded>
    </Page>
  );
}

function Sources({ dataset }: { dataset: string }) {
  return (
    <Card title="Sources">
      <Loaded query={useSources(dataset)}>
        {(rows) =>
          rows.length ? (
            <Table
              label="All sources"
              rows={rows.toSorted((a, b) => naturally(a.name, b.name))}
              most={15}
              columns={[
                ["Source", ({ name }) => <bdi>{name}</bdi>],
                ["Label", ({ label }) => <SecurityLabel name={label} />],
                [
                  "Use",
                  (one) =>
                    one.evaluation ? "evaluation" : one.federated ? "at its site" : "training",
                ],
                rows.some((one) => one.expires_at) && ["Expires", (one) => day(one.expires_at)],
                ["Records", (one) => whole(one.records), "number"],
              ]}
            />
          ) : (
            <p className="muted">It has none that this token is cleared for.</p>
          )
        }
      </Loaded>
    </Card>
  );
}
