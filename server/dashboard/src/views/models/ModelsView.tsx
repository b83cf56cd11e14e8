import { Boxes } from "lucide-react";
import { Link } from "wouter";
import { TrainModel } from "@/actions/TrainModel";
import { useModels } from "@/api/queries";
import { day, NONE } from "@/format";
import { to } from "@/links";
import { Badge } from "@/ui/Badge";
import { Card } from "@/ui/Card";
import { Empty } from "@/ui/Empty";
import { Loaded } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Table } from "@/ui/Table";
import { Traits } from "./Traits";

export function ModelsView() {
  const models = useModels();
  return (
    <Page
      title="Models"
      lead="A model is a name, a dataset and a recipe. Each training gives it a version."
      actions={models.data?.length ? <TrainModel /> : null}
    >
      <Loaded query={models}>
        {(rows) =>
          rows.length ? (
            <Card>
              <Table
                label="Models"
                rows={rows}
                most={100}
                columns={[
                  [
                    "Model",
                    (one) => (
                      <span className="row">
                        <Link href={to.model(one.name)}>{one.name}</Link>
                        <Traits model={one} />
                      </span>
                    ),
                  ],
                  [
                    "Aliases",
                    (one) => (
                      <span className="row tight">
                        {Object.entries(one.aliases).map(([alias, version]) => (
                          <Badge key={alias} tone="good">
                            @{alias} · {version}
                          </Badge>
                        ))}
                        {!Object.keys(one.aliases).length && NONE}
                      </span>
                    ),
                  ],
                  ["Dataset", (one) => <Link href={to.dataset(one.dataset)}>{one.dataset}</Link>],
                  ["Architecture", (one) => <span className="unbroken">{one.recipe.arch}</span>],
                  ["Shards", (one) => one.recipe.shards, "number"],
                  [
                    "Slices",
                    ({ recipe }) =>
                      recipe.slice_by ? `by ${recipe.slice_by.unit}` : recipe.slices,
                    "number",
                  ],
                  ["Created", (one) => day(one.created_at), "number"],
                ]}
              />
            </Card>
          ) : (
            <Empty
              Icon={Boxes}
              title="No model yet"
              action={<TrainModel />}
              command="apple train risk"
            >
              A model is trained in shards and slices, so that a forget rebuilds only the part that
              saw the data.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
