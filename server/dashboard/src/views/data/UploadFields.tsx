import { useId } from "react";
import type { Shape } from "@/api/types";
import { Check, Field, Input, Select } from "@/ui/Field";
import type { Drafting } from "@/ui/useDraft";
import type { Addition } from "./useProposal";
import { type Choices, choose, hintsOf, type Use } from "./uses";

const KINDS = [["", "As the files suggest"], "table", "text", "image"] as const;
const TASKS = [["", "As the target suggests"], "classify", "regress", "generate"] as const;

export const BLANK = {
  files: [] as File[],
  header: [] as string[],
  dataset: "",
  source: "",
  label: "",
  columns: "",
  evaluation: false,
  kind: "" as "" | NonNullable<Shape<"Schema">["kind"]>,
  task: "" as "" | NonNullable<Shape<"Schema">["task"]>,
  choices: [] as Choices,
};
type Draft = typeof BLANK;

const namesIn = (columns: string) =>
  columns.trim() ? columns.split(",").map((name) => name.trim()) : null;

export function additionOf(draft: Draft, isNew: boolean): Addition {
  const hints = { ...hintsOf(draft.choices), kind: draft.kind || null, task: draft.task || null };
  const options = {
    source: draft.source.trim() || null,
    label: draft.label.trim() || null,
    columns: namesIn(draft.columns),
    evaluation: draft.evaluation,
    ...(isNew && hints),
  };
  return { dataset: draft.dataset.trim(), files: draft.files, options };
}

type Props = { form: Drafting<Draft>; datasets: Shape<"Dataset">[]; isNew: boolean };

export function UploadFields({ form: { draft, bind, edit }, datasets, isNew }: Props) {
  const known = useId();
  const names = namesIn(draft.columns) ?? draft.header;
  function columnFor(role: Use) {
    const value = draft.choices.find(([, use]) => use === role)?.[0] ?? "";
    const onChange = (name: string) => edit({ choices: choose(draft.choices, name, role) });
    if (!names.length) return <Input {...{ value, onChange }} />;
    const options = new Set([...names, value].filter(Boolean));
    return <Select options={[["", "None"], ...options]} {...{ value, onChange }} />;
  }
  return (
    <>
      <Field
        label="Dataset"
        hint={
          isNew
            ? "A new one. Its name is kept, so it must name nobody."
            : "The files are added to it."
        }
      >
        <Input required list={known} {...bind("dataset")} />
      </Field>
      <datalist id={known}>
        {datasets.map(({ name }) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      {isNew && (
        <>
          <Field
            label="Column to predict"
            hint={!names.length && "Images and documents need none."}
          >
            {columnFor("target")}
          </Field>
          <Field label="Column of the subject" hint="The id of the person that a row is about.">
            {columnFor("subject_column")}
          </Field>
        </>
      )}
      <Field label="Source" hint="It can be forgotten as a whole.">
        <Input placeholder="Each file’s name" {...bind("source")} />
      </Field>
      <Field label="Security label">
        <Input placeholder="internal" {...bind("label")} />
      </Field>
      <Check {...bind("evaluation")}>
        For evaluation: these records score versions, and train none
      </Check>
      <details>
        <summary className="small">How to read the files</summary>
        <div className="stack">
          <Field
            label="Names of the columns"
            hint="For a file with no header, with commas between them."
          >
            <Input {...bind("columns")} />
          </Field>
          {isNew && (
            <Field label="Kind">
              <Select options={KINDS} {...bind("kind")} />
            </Field>
          )}
          {isNew && (
            <Field label="Task">
              <Select options={TASKS} {...bind("task")} />
            </Field>
          )}
        </div>
      </details>
    </>
  );
}
