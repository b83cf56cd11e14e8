import { useId } from "react";
import type { Shape } from "@/api/types";
import { Check, Field, Input, Select } from "@/ui/Field";
import { FIELDS } from "@/ui/flags";
import type { Drafting } from "@/ui/useDraft";
import { AS_DETECTED, namesIn, ReadingFields, readingOf } from "./ReadingFields";
import type { Addition } from "./useProposal";
import { type Choices, choose, hintsOf, type Use } from "./uses";

export const BLANK = {
  files: [] as File[],
  header: [] as string[],
  dataset: "",
  source: "",
  label: "",
  evaluation: false,
  replace: false,
  ...AS_DETECTED,
  choices: [] as Choices,
};
type Draft = typeof BLANK;

export function additionOf(draft: Draft, isNew: boolean): Addition {
  const options = {
    source: draft.source.trim() || null,
    label: draft.label.trim() || null,
    evaluation: draft.evaluation,
    ...readingOf(draft, isNew),
    ...(isNew ? hintsOf(draft.choices) : { replace: draft.replace }),
  };
  return { dataset: draft.dataset.trim(), files: draft.files, options };
}

type Props = {
  form: Drafting<Draft>;
  datasets: Shape<"Dataset">[];
  isNew: boolean;
  isRefused: boolean;
};

export function UploadFields({ form: { draft, bind, edit }, datasets, isNew, isRefused }: Props) {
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
          <Field label={FIELDS.target} hint={!names.length && "Images and documents need none."}>
            {columnFor("target")}
          </Field>
          <Field label={FIELDS["subject-column"]} hint="The id of the person that a row is about.">
            {columnFor("subject_column")}
          </Field>
          {draft.kind === "text" && (
            <Field label={FIELDS["text-column"]}>{columnFor("text_column")}</Field>
          )}
        </>
      )}
      <Field label={FIELDS.source} hint="It can be forgotten as a whole.">
        <Input placeholder="Each file’s name" {...bind("source")} />
      </Field>
      <Field label={FIELDS.label}>
        <Input placeholder="internal" {...bind("label")} />
      </Field>
      <Check {...bind("evaluation")}>
        {FIELDS.evaluation}: these records score versions, and train none
      </Check>
      {!isNew && (
        <Check {...bind("replace")}>
          {FIELDS.replace}: a row takes the place of the one with its id
        </Check>
      )}
      <ReadingFields {...{ bind, isNew, isRefused }} />
    </>
  );
}
