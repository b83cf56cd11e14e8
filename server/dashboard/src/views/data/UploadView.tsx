import { Link, useParams } from "wouter";
import { TrainModel } from "@/actions/TrainModel";
import { useWrite } from "@/api/cache";
import { useDatasets } from "@/api/queries";
import type { Shape } from "@/api/types";
import { count, sentence, whole } from "@/format";
import { to } from "@/links";
import { Card } from "@/ui/Card";
import { Figures } from "@/ui/Facts";
import { Form } from "@/ui/Field";
import { FileDrop } from "@/ui/FileDrop";
import { Loaded } from "@/ui/Loaded";
import { Notes, Notice, Problem } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { useDraft } from "@/ui/useDraft";
import { headerOf } from "./header";
import { SchemaTable } from "./SchemaTable";
import { additionOf, BLANK, UploadFields } from "./UploadFields";
import { add, useProposal } from "./useProposal";
import { choose } from "./uses";

const UNNAMED = "_proposal";

/** Unless it begins with the name of a file, which keeps its case. */
const asSentence = (note: string) => (/^[a-z]+ /.test(note) ? sentence(note) : note);

export function UploadView() {
  const { dataset = "" } = useParams();
  return (
    <Page
      title="Add data"
      lead="Nothing is stored until you have checked how the files are read."
      back={["Data", "/data"]}
    >
      <Loaded query={useDatasets()}>
        {(datasets) => <Upload key={dataset} {...{ dataset, datasets }} />}
      </Loaded>
    </Page>
  );
}

function Upload({ dataset, datasets }: { dataset: string; datasets: Shape<"Dataset">[] }) {
  const form = useDraft({ ...BLANK, dataset }, () => adding.reset());
  const { draft, edit } = form;
  const isNew = !datasets.some(({ name, schema }) => name === draft.dataset.trim() && schema);
  const addition = additionOf(draft, isNew);
  const adding = useWrite(() => add(addition));
  // A new dataset's name changes nothing in its proposal, so typing it sends no file again.
  const tried = isNew ? { ...addition, dataset: UNNAMED } : addition;
  const proposal = useProposal(tried, draft.files.length > 0 && (adding.isIdle || adding.isError));
  const isChecked = proposal.isSuccess && !proposal.isFetching;

  async function take(files: File[]) {
    const header = await headerOf(files[0]);
    // By custom, the last column is the one to predict.
    edit({
      files,
      header,
      choices: choose([], header.at(-1) ?? "", "target"),
    });
  }

  if (adding.data)
    return <Done added={adding.data} onMore={() => edit({ ...BLANK, dataset: draft.dataset })} />;
  return (
    <>
      <FileDrop
        files={draft.files}
        onChange={take}
        hint="CSV, Parquet, Excel, JSON lines, text, or images in a zip"
      />
      {draft.files.length > 0 && (
        <div className="beside">
          <Card
            title={isNew ? "Proposed schema" : `Checked against ${addition.dataset}`}
            lead={isNew && "Columns can be added later, but their uses stay as they are set here."}
          >
            <Loaded query={proposal}>
              {(found) => (
                <>
                  <Counts of={found} />
                  {isNew && found.schema.kind !== "image" && !found.schema.subject_column && (
                    <Notice tone="warn">
                      No column is the subject’s id, so nobody could be looked up or forgotten as a
                      person. If one says whom a row is about, choose it.
                    </Notice>
                  )}
                  <Notes of={found.notes.map(asSentence)} />
                  <SchemaTable
                    schema={found.schema}
                    onChange={
                      isNew
                        ? (name, use) => edit({ choices: choose(draft.choices, name, use) })
                        : undefined
                    }
                  />
                </>
              )}
            </Loaded>
            {proposal.isError && draft.choices.length > 1 && (
              <button type="button" onClick={() => edit({ choices: draft.choices.slice(0, -1) })}>
                Undo the last change of a use
              </button>
            )}
          </Card>
          <Form className="card stack" onSubmit={() => isChecked && adding.mutate()}>
            <UploadFields {...{ form, datasets, isNew }} isRefused={proposal.isError} />
            <Problem of={adding.error} />
            <button type="submit" className="primary" disabled={!isChecked || adding.isPending}>
              {adding.isPending
                ? "Adding…"
                : isChecked
                  ? `Add ${count(proposal.data.records, "record")}`
                  : proposal.isFetching
                    ? "Checking…"
                    : "Add"}
            </button>
          </Form>
        </div>
      )}
    </>
  );
}

function Counts({ of: { records, known, left_out, sources } }: { of: Shape<"Added"> }) {
  return (
    <Figures
      of={{
        "New records": whole(records),
        Sources: whole(sources.length),
        "Known already": known > 0 && whole(known),
        "Forgotten, so left out": left_out > 0 && whole(left_out),
      }}
    />
  );
}

function Done({ added, onMore }: { added: Shape<"Added">; onMore: () => void }) {
  return (
    <Card title={`Added to ${added.dataset}`}>
      <Counts of={added} />
      <Notes of={added.notes.map(asSentence)} />
      <div className="row">
        <TrainModel dataset={added.dataset} />
        <button type="button" onClick={onMore}>
          Add more
        </button>
        <Link className="button" href={to.dataset(added.dataset)}>
          Open the dataset
        </Link>
      </div>
    </Card>
  );
}
