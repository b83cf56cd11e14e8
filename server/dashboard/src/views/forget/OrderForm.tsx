import { useId } from "react";
import { count } from "@/format";
import type { Graph } from "@/graph/graph";
import { Check, Choice, Field, Form, Input, Select } from "@/ui/Field";
import type { Drafting } from "@/ui/useDraft";
import { idsOf, type Order } from "./order";

const WAYS = [
  ["subject", "Subject"],
  ["source", "Source"],
  ["list", "List"],
] as const;
const KINDS = [
  ["subjects", "Subjects"],
  ["sources", "Sources"],
  ["records", "Records"],
] as const;

type Props = {
  order: Drafting<Order>;
  graph: Graph;
  datasets: string[];
  isBusy: boolean;
  /** The dry run of this very order is on the screen. */
  isShown: boolean;
  onSubmit: () => void;
};

export function OrderForm({
  order: { draft, bind, edit },
  graph,
  datasets,
  isBusy,
  isShown,
  onSubmit,
}: Props) {
  const suggestions = useId();
  const sources = [...graph.nodes.values()].filter(
    (node) => node.kind === "source" && ["", node.dataset].includes(draft.dataset),
  );
  return (
    <Form className="stack order" onSubmit={onSubmit}>
      <Choice label="What to forget" options={WAYS} {...bind("way")} />
      <div className="order-fields">
        {draft.way === "subject" && (
          <Field label="Subject’s id">
            <Input required {...bind("subject")} />
          </Field>
        )}
        {draft.way === "source" && (
          <Field label="Source’s name">
            <Input required list={suggestions} {...bind("source")} />
          </Field>
        )}
        {draft.way === "list" && (
          <Field label="The ids are of">
            <Select options={KINDS} {...bind("listKind")} />
          </Field>
        )}
        <Field label="Dataset">
          <Select options={[["", "All"], ...datasets]} {...bind("dataset")} />
        </Field>
      </div>
      {draft.way === "source" && (
        <datalist id={suggestions}>
          {[...new Set(sources.map(({ name }) => name))].map((name) => (
            <option key={name} value={name} />
          ))}
        </datalist>
      )}
      {draft.way === "list" && (
        <Field
          label="Ids, one to a line"
          hint={`${count(idsOf(draft)[1].length, "id")}. Each gets its own receipt.`}
        >
          <textarea
            required
            rows={5}
            value={draft.list}
            onChange={(event) => edit({ list: event.target.value })}
          />
        </Field>
      )}
      <details>
        <summary className="small">Reference and deadline</summary>
        <div className="stack">
          <Field
            label="Reference"
            hint="Such as a ticket’s number. It is kept, so it must name nobody."
          >
            <Input {...bind("reference")} />
          </Field>
          <div className="fields">
            <Field label="Received" hint="By default, now">
              <Input type="date" max="8999-12-31" {...bind("received")} />
            </Field>
            <Field label="Deadline" hint="A month later">
              <Input type="date" max="8999-12-31" {...bind("deadline")} />
            </Field>
          </div>
          {draft.way !== "list" && (
            <Check {...bind("audit")}>Attack the models before and after, for the receipt</Check>
          )}
        </div>
      </details>
      {!isShown && (
        <>
          <button type="submit" className="primary" disabled={isBusy}>
            {isBusy ? "Looking…" : "Look up"}
          </button>
          <p className="muted small">
            This is a dry run. It shows what a forget would destroy and cost, and changes nothing.
          </p>
        </>
      )}
    </Form>
  );
}
