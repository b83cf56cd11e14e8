import { Crosshair, ShieldCheck } from "lucide-react";
import { useDatasets } from "@/api/queries";
import { useRole } from "@/session/holder";
import { Findings } from "@/studies/Findings";
import { Study, useStudied } from "@/studies/Study";
import { Card } from "@/ui/Card";
import { Empty } from "@/ui/Empty";
import { Loaded } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Ledgers } from "./Ledgers";

const OFFER = {
  Icon: Crosshair,
  title: "This version has not been audited",
  verb: "Run an audit",
  about:
    "An audit tries to tell the records that a version was trained on from those of the evaluation set. It trains 16 throw-away models to do so.",
};

export function PrivacyView() {
  const mayAudit = useRole("trainer", "eraser");
  return (
    <Page
      title="Privacy"
      lead="What private models have spent of each dataset’s budget, and what an attack can learn."
    >
      <Loaded query={useDatasets()}>
        {(datasets) =>
          datasets.length ? (
            <>
              <Ledgers datasets={datasets.map(({ name }) => name)} />
              {mayAudit && <Audit />}
            </>
          ) : (
            <Empty
              Icon={ShieldCheck}
              title="Nothing has been spent"
              command="apple train risk --epsilon 3"
            >
              A model that is trained with an epsilon is differentially private, and is charged to
              its dataset’s ledger here.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function Audit() {
  const { query, picker } = useStudied("/privacy");
  return (
    <Card
      title="Audit"
      lead="Can an attacker tell whether somebody was in the training data?"
      actions={picker}
    >
      <Loaded query={query}>
        {(path) =>
          path ? (
            <Study key={path.model} kind="audit" path={path} offer={OFFER}>
              {(audit) => <Findings {...audit} />}
            </Study>
          ) : (
            <p className="muted">There is no model to audit yet.</p>
          )
        }
      </Loaded>
    </Card>
  );
}
