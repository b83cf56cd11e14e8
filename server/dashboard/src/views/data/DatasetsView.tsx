import { Database } from "lucide-react";
import { Link } from "wouter";
import { AddData } from "@/actions/AddData";
import { useDatasets } from "@/api/queries";
import { day, NONE, whole } from "@/format";
import { to } from "@/links";
import { Card } from "@/ui/Card";
import { Empty } from "@/ui/Empty";
import { Loaded } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Table } from "@/ui/Table";

export function DatasetsView() {
  const datasets = useDatasets();
  return (
    <Page
      title="Data"
      lead="Each record keeps its source and its subject, so that either can be forgotten."
      actions={datasets.data?.length ? <AddData /> : null}
    >
      <Loaded query={datasets}>
        {(rows) =>
          rows.length ? (
            <Card>
              <Table
                label="Datasets"
                rows={rows}
                most={100}
                columns={[
                  ["Dataset", ({ name }) => <Link href={to.dataset(name)}>{name}</Link>],
                  ["Kind", ({ schema }) => schema?.kind ?? NONE],
                  [
                    "Task",
                    ({ schema }) => (schema ? `${schema.task} ${schema.target ?? ""}` : NONE),
                  ],
                  ["Subject column", ({ schema }) => schema?.subject_column ?? NONE],
                  ["Sources", (one) => whole(one.sources), "number"],
                  ["Records", (one) => whole(one.records), "number"],
                  ["Created", (one) => day(one.created_at), "number"],
                ]}
              />
            </Card>
          ) : (
            <Empty
              Icon={Database}
              title="No data yet"
              action={<AddData />}
              command="apple add visits visits.csv --target readmitted --subject-column patient"
            >
              The first file creates a dataset. Its schema is proposed for you to check before
              anything is stored.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
