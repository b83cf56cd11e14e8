import type { Shape } from "@/api/types";
import { Card } from "@/ui/Card";
import { Notes } from "@/ui/Notice";
import { Findings } from "./Findings";

export function BeforeAndAfter({ audit }: { audit: Shape<"ErasureAudit"> }) {
  return (
    <Card
      title="Audit"
      lead="The erased records, held against each version and then against its successor."
    >
      {audit.versions.map(({ model, version, successor, before, after, not_measured }) => (
        <div key={`${model}:${version}`} className="stack">
          <div className="halves">
            <Side heading={`Before: ${model}:${version}`} found={before} />
            <Side heading={`After: ${model}:${successor}`} found={after} />
          </div>
          <Notes of={[...(before?.notes ?? []), ...(after?.notes ?? []), not_measured]} />
        </div>
      ))}
      <Notes of={audit.notes} />
    </Card>
  );
}

function Side({ heading, found }: { heading: string; found?: Shape<"Findings"> | null }) {
  if (!found) return null;
  return (
    <div className="stack tight">
      <h3>{heading}</h3>
      <Findings {...found} notes={[]} />
    </div>
  );
}
