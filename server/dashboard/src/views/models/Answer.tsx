import type { Shape } from "@/api/types";
import { count, figure, NONE, percent } from "@/format";
import { Meter } from "@/ui/Meter";
import { Notes } from "@/ui/Notice";
import { Table } from "@/ui/Table";

const MOST_CLASSES = 10;

function verdictOf(one: Shape<"Prediction">) {
  return (
    one.class ?? (one.value == null ? `Perplexity ${figure(one.perplexity)}` : figure(one.value))
  );
}

export function Answer({ model, version, predictions, notes }: Shape<"Predictions">) {
  const only = predictions.length === 1 ? predictions[0] : undefined;
  const chances = Object.entries(only?.probabilities ?? {}).sort(([, a], [, b]) => b - a);
  return (
    <div className="stack">
      <div>
        <p className="muted small">
          {model}:{version} says
        </p>
        <h2 className="verdict">
          {only ? verdictOf(only) : count(predictions.length, "prediction")}
        </h2>
      </div>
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
      <Notes of={notes} />
    </div>
  );
}
