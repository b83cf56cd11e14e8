import type { Shape } from "@/api/types";
import { count, figure, NONE, percent } from "@/format";
import { Meter } from "@/ui/Meter";
import { Notes } from "@/ui/Notice";
import { Table } from "@/ui/Table";

type Continuation = Shape<"Sampled"> & { prompt: string };

const MOST_CLASSES = 10;

function verdictOf(one: Shape<"Prediction">) {
  return (
    one.class ?? (one.value == null ? `Perplexity ${figure(one.perplexity)}` : figure(one.value))
  );
}

const DEGRADED =
  "Only some of its stages answered, since an erasure is under way. The whole model may say otherwise.";

export function Answer(answer: Shape<"Predictions"> | Continuation) {
  return (
    <div className="stack">
      <div>
        <p className="muted small">
          {answer.model}:{answer.version} says
        </p>
        {"text" in answer ? <Sample {...answer} /> : <Verdict {...answer} />}
      </div>
      {"predictions" in answer && <Chances {...answer} />}
      <Notes tone="warn" of={[answer.degraded ? DEGRADED : null]} />
      <Notes of={answer.notes} />
    </div>
  );
}

function Sample({ prompt, text }: Continuation) {
  return (
    <pre className="sample">
      <span className="muted">{prompt}</span>
      {text}
    </pre>
  );
}

function Verdict({ predictions }: Shape<"Predictions">) {
  const [first] = predictions;
  return (
    <h2 className="verdict">
      {first && predictions.length === 1
        ? verdictOf(first)
        : count(predictions.length, "prediction")}
    </h2>
  );
}

function Chances({ predictions }: Shape<"Predictions">) {
  const only = predictions.length === 1 ? predictions[0] : undefined;
  const chances = Object.entries(only?.probabilities ?? {}).sort(([, a], [, b]) => b - a);
  return (
    <>
      {chances.length > 0 && (
        <Table
          label="Probabilities"
          rows={chances}
          most={MOST_CLASSES}
          columns={[
            ["Class", ([name]) => name],
            ["Probability", ([name, chance]) => <Meter label={name} value={chance} most={1} />],
            ["%", ([, chance]) => (100 * chance).toFixed(1), "number"],
          ]}
        />
      )}
      {!only && (
        <Table
          label="Predictions"
          rows={predictions}
          most={MOST_CLASSES}
          columns={[
            ["Row", (one) => <bdi>{one.id}</bdi>],
            ["Prediction", verdictOf],
            [
              "Probability",
              (one) =>
                one.class && one.probabilities ? percent(one.probabilities[one.class] ?? 0) : NONE,
              "number",
            ],
          ]}
        />
      )}
    </>
  );
}
