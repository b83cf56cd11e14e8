import { useEffect, useRef } from "react";
import type { Shape } from "@/api/types";
import { Field, Input, Select } from "@/ui/Field";
import { FIELDS } from "@/ui/flags";
import type { Drafting } from "@/ui/useDraft";

type Options = Shape<"AddOptions">;
type Chosen<Name extends keyof Options> = "" | NonNullable<Options[Name]>;

const DETECTED = "Detected";
const KINDS = [["", DETECTED], "table", "text", "image"] as const;
const TASKS = [["", DETECTED], "classify", "regress", "generate"] as const;
const MARKS = [
  ["", DETECTED],
  [".", "Point: 1.5"],
  [",", "Comma: 1,5"],
] as const;
const ORDERS = [
  ["", DETECTED],
  ["dmy", "dmy: 31/12"],
  ["mdy", "mdy: 12/31"],
] as const;
const SPLITS = [["", "Whole files"], "paragraphs", "lines"] as const;

export const AS_DETECTED = {
  kind: "" as Chosen<"kind">,
  task: "" as Chosen<"task">,
  decimal: "" as Chosen<"decimal">,
  date_order: "" as Chosen<"date_order">,
  split: "" as Chosen<"split">,
  delimiter: "",
  encoding: "",
  sheet: "",
  columns: "",
  missing: "",
  map_class: "",
};
type Reading = typeof AS_DETECTED;

export const namesIn = (columns: string) =>
  columns.trim() ? columns.split(",").map((name) => name.trim()) : null;

function pairsIn(lines: string) {
  return [...lines.matchAll(/^(.*?)=(.*)$/gm)].map(
    ([, left = "", right = ""]) => [left.trim(), right.trim()] as const,
  );
}

export function readingOf(draft: Reading, isNew: boolean): Options {
  const missing = [...Map.groupBy(pairsIn(draft.missing), ([column]) => column)];
  return {
    decimal: draft.decimal || null,
    date_order: draft.date_order || null,
    split: draft.split || null,
    delimiter: draft.delimiter || null,
    encoding: draft.encoding.trim() || null,
    sheet: draft.sheet || null,
    columns: namesIn(draft.columns),
    missing: Object.fromEntries(
      missing.map(([name, own]) => [name, own.map(([, value]) => value)]),
    ),
    map_class: Object.fromEntries(pairsIn(draft.map_class)),
    ...(isNew && { kind: draft.kind || null, task: draft.task || null }),
  };
}

type Props = { bind: Drafting<Reading>["bind"]; isNew: boolean; isRefused: boolean };

export function ReadingFields({ bind, isNew, isRefused }: Props) {
  const details = useRef<HTMLDetailsElement>(null);
  useEffect(() => {
    // The remedy is likely to be among these. They stay open once it has worked.
    if (isRefused && details.current) details.current.open = true;
  }, [isRefused]);
  function lines(name: "missing" | "map_class") {
    const { value, onChange } = bind(name);
    return <textarea rows={2} value={value} onChange={(event) => onChange(event.target.value)} />;
  }
  return (
    <details ref={details}>
      <summary className="small">How to read the files</summary>
      <div className="stack">
        <div className="fields">
          {isNew && (
            <>
              <Field label={FIELDS.kind}>
                <Select options={KINDS} {...bind("kind")} />
              </Field>
              <Field label={FIELDS.task}>
                <Select options={TASKS} {...bind("task")} />
              </Field>
            </>
          )}
          <Field label={FIELDS.decimal}>
            <Select options={MARKS} {...bind("decimal")} />
          </Field>
          <Field label={FIELDS["date-order"]}>
            <Select options={ORDERS} {...bind("date_order")} />
          </Field>
          {(["delimiter", "encoding", "sheet"] as const).map((name) => (
            <Field key={name} label={FIELDS[name]}>
              <Input placeholder={DETECTED} {...bind(name)} />
            </Field>
          ))}
          <Field label={FIELDS.split}>
            <Select options={SPLITS} {...bind("split")} />
          </Field>
        </div>
        <Field label={FIELDS.columns} hint="For a file with no header, with commas between them.">
          <Input {...bind("columns")} />
        </Field>
        <Field label={FIELDS.missing} hint="COL=VALUE, one to a line.">
          {lines("missing")}
        </Field>
        <Field label={FIELDS["map-class"]} hint="OLD=NEW, one to a line.">
          {lines("map_class")}
        </Field>
      </div>
    </details>
  );
}
