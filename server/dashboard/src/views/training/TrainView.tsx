import { Database } from "lucide-react";
import { useId } from "react";
import { useLocation, useParams } from "wouter";
import { AddData } from "@/actions/AddData";
import { useWrite } from "@/api/cache";
import { api, body } from "@/api/client";
import { useDatasets, useModels } from "@/api/queries";
import type { Shape } from "@/api/types";
import { setting } from "@/format";
import { to } from "@/links";
import { Empty } from "@/ui/Empty";
import { Field, Form, Input, Select } from "@/ui/Field";
import { Loaded } from "@/ui/Loaded";
import { Problem } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { useDraft } from "@/ui/useDraft";

type Recipe = Shape<"Recipe">;

/** Those that need no further setting. The others take a recipe file, on the command line. */
const ARCHITECTURES: Record<string, Recipe["arch"][]> = {
  table: ["ridge", "trees", "linear", "mlp"],
  image: ["ridge", "linear", "mlp", "cnn", "resnet", "vit", "scattering"],
  text: ["ridge", "gated-conv"],
};
const SETTINGS = {
  shards: {
    label: "Shards",
    hint: "A number, or “each” for one per source",
    pattern: "[0-9]+|each",
  },
  slices: { label: "Slices", hint: "Checkpoints in each shard", type: "number", min: 1 },
  epochs: { label: "Epochs", hint: "Passes over the data", type: "number", min: 1 },
  seed: { label: "Seed", hint: "The same seed gives the same bits", type: "number", min: 0 },
  epsilon: {
    label: "Epsilon",
    hint: "Makes it differentially private",
    type: "number",
    step: "any",
    min: 0,
  },
};
const NAMES = Object.keys(SETTINGS) as (keyof typeof SETTINGS)[];
const UNSET = { arch: "", place_by: "", shards: "", slices: "", epochs: "", seed: "", epsilon: "" };

export function TrainView() {
  const { dataset } = useParams();
  return (
    <Page
      title="Train a model"
      lead="More shards and slices make a forget cheaper, and may cost some accuracy."
      back={["Training", "/jobs"]}
    >
      <Loaded query={useDatasets()}>
        {(datasets) =>
          datasets[0] ? (
            <TrainForm
              datasets={datasets}
              first={datasets.find(({ name }) => name === dataset) ?? datasets[0]}
            />
          ) : (
            <Empty Icon={Database} title="There is no data to train on" action={<AddData />}>
              Add a file first.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function TrainForm({ datasets, first }: { datasets: Shape<"Dataset">[]; first: Shape<"Dataset"> }) {
  const [, navigate] = useLocation();
  const { draft, bind, edit } = useDraft({ model: "", dataset: first.name, ...UNSET });
  const { model, dataset, ...choices } = draft;
  const suggestions = useId();
  const models =
    useModels().data?.filter((one) => one.dataset === dataset && !one.recipe.teaching) ?? [];
  const standing = models.find(({ name }) => name === model.trim())?.recipe;
  const kind = datasets.find(({ name }) => name === dataset)?.schema?.kind ?? "table";
  const given = Object.entries(choices).filter(([, value]) => value);
  const recipe = Object.fromEntries(
    given.map(([name, value]) => [name, Number.isNaN(Number(value)) ? value : Number(value)]),
  );
  const train = useWrite(
    () =>
      body(
        api.POST("/v1/models/{model}/train", {
          params: { path: { model: model.trim() } },
          body: { dataset, recipe },
        }),
      ),
    (job) => navigate(to.job(job.id)),
  );
  const unset = (name: keyof Recipe) => (standing ? setting(standing[name]) : "Default");
  return (
    <Form className="card stack recipe" onSubmit={train.mutate}>
      <div className="fields">
        <Field label="Dataset">
          <Select
            options={datasets.map(({ name }) => name)}
            value={dataset}
            onChange={(next) => edit({ dataset: next, arch: "" })}
          />
        </Field>
        <Field
          label="Model"
          hint={
            standing
              ? "Only the stages that changed are built"
              : "A new name, or one to train again"
          }
        >
          <Input required list={suggestions} {...bind("model")} />
        </Field>
        <Field label="Architecture">
          <Select
            options={[["", unset("arch")], ...(ARCHITECTURES[kind] ?? [])]}
            {...bind("arch")}
          />
        </Field>
        <Field label="Place by" hint="What is kept together in a shard">
          <Select
            options={[["", unset("place_by")], "subject", "source", "record"]}
            {...bind("place_by")}
          />
        </Field>
        {NAMES.map((name) => {
          const { label, hint, ...input } = SETTINGS[name];
          return (
            <Field key={name} {...{ label, hint }}>
              <Input
                placeholder={name === "epsilon" && !standing ? "None" : unset(name)}
                {...input}
                {...bind(name)}
              />
            </Field>
          );
        })}
      </div>
      <datalist id={suggestions}>
        {models.map(({ name }) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      <Problem of={train.error} />
      <div className="row">
        <button type="submit" className="primary" disabled={train.isPending}>
          Train
        </button>
      </div>
    </Form>
  );
}
