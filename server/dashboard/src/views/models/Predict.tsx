import { useMutation, useQuery } from "@tanstack/react-query";
import { Lock, Sparkles } from "lucide-react";
import { useState } from "react";
import { api, body, upload } from "@/api/client";
import { type Ref, refOf } from "@/api/queries";
import type { Shape } from "@/api/types";
import { Card } from "@/ui/Card";
import { Empty } from "@/ui/Empty";
import { Field, Form, Input } from "@/ui/Field";
import { FileDrop } from "@/ui/FileDrop";
import { Loaded } from "@/ui/Loaded";
import { Problem } from "@/ui/Notice";
import { Answer } from "./Answer";
import { Previews } from "./Previews";
import type { TabProps } from "./tabs";

const PREDICT = "/v1/models/{model}/versions/{version}/predict";
const SAMPLE = "/v1/models/{model}/versions/{version}/sample";
const INPUTS = { number: { type: "number", step: "any" }, date: { type: "date" }, category: {} };

export function Predict({ model, version }: TabProps) {
  const params = {
    path: { dataset: version.dataset },
    query: { version: version.recipe.schema_version },
  };
  const declared = useQuery({
    queryKey: ["schema", params],
    queryFn: () => body(api.GET("/v1/datasets/{dataset}/schema", { params })),
  });
  if (model.closed || version.status !== "ready") {
    return (
      <Empty
        Icon={Lock}
        title={model.closed ? "This model is closed" : "This version has no weights"}
      >
        {model.closed
          ? "It teaches students, and answers nobody else. Ask one of those."
          : "Choose a version that is ready."}
      </Empty>
    );
  }
  return (
    <Loaded query={declared}>
      {({ schema }) => <Trial schema={schema} path={refOf(version)} />}
    </Loaded>
  );
}

function Trial({ schema, path }: { schema: Shape<"Schema">; path: Ref }) {
  const [row, setRow] = useState<Record<string, string>>({});
  const [files, setFiles] = useState<File[]>([]);
  const { columns = [], kind, task, text_column } = schema;
  const predict = useMutation({
    mutationFn(given: File[]) {
      const names = text_column ? [text_column] : columns.map(({ name }) => name);
      const rows = [Object.fromEntries(names.map((name) => [name, row[name] || null]))];
      return body(
        api.POST(PREDICT, {
          params: { path },
          ...(given.length ? upload(given, {}) : { body: { rows } }),
        }),
      );
    },
  });
  const sample = useMutation({
    async mutationFn(prompt: string) {
      const sampling = { prompt, length: 300, temperature: 0.8 };
      return { ...(await body(api.POST(SAMPLE, { params: { path }, body: sampling }))), prompt };
    },
  });
  const latest = sample.submittedAt > predict.submittedAt ? sample : predict;
  function tryOn(given: File[]) {
    setFiles(given);
    predict.mutate(given);
  }
  return (
    <div className="halves">
      <Card
        title="Try a prediction"
        lead={columns.length > 0 && "A field that is left empty counts as missing."}
      >
        {kind !== "image" && (
          <Form className="stack" onSubmit={() => tryOn([])}>
            {text_column ? (
              <Field label={text_column}>
                <textarea
                  required
                  rows={6}
                  value={row[text_column] ?? ""}
                  onChange={(event) => setRow({ [text_column]: event.target.value })}
                />
              </Field>
            ) : (
              <div className="fields">
                {columns.map(({ name, type }) => (
                  <Field key={name} label={name}>
                    <Input
                      {...INPUTS[type]}
                      placeholder={type}
                      value={row[name] ?? ""}
                      onChange={(value) => setRow({ ...row, [name]: value })}
                    />
                  </Field>
                ))}
              </div>
            )}
            <div className="row">
              <button type="submit" className="primary" disabled={latest.isPending}>
                Predict
              </button>
              {task === "generate" && (
                <button
                  type="button"
                  disabled={latest.isPending}
                  onClick={() => sample.mutate(row[text_column ?? ""] ?? "")}
                >
                  Continue the text
                </button>
              )}
            </div>
          </Form>
        )}
        <FileDrop
          files={files}
          onChange={tryOn}
          hint={kind === "image" ? "Images, or a zip of them" : "For many rows at once"}
        />
        {kind === "image" && <Previews files={files} />}
      </Card>
      <section className="card stack spread" aria-label="The answer" aria-live="polite">
        <Problem of={latest.error} />
        {latest.data && <Answer {...latest.data} />}
        {!latest.data && !latest.error && (
          <Empty
            Icon={Sparkles}
            title={latest.isPending ? "Predicting…" : "The answer appears here"}
          >
            The registry keeps nothing of what you ask.
          </Empty>
        )}
      </section>
    </div>
  );
}
