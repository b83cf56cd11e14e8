import type { Shape } from "@/api/types";
import { LineChart, type Point } from "@/charts/LineChart";
import { count, fixed, NONE, percent } from "@/format";
import { Badge } from "@/ui/Badge";
import { Notes, Notice } from "@/ui/Notice";
import { Table } from "@/ui/Table";

const VERDICTS = {
  leaks: ["warn", "An attack tells members from non-members"],
  none_found: ["good", "No attack beats chance"],
  unknown: ["plain", "The audit cannot know whether membership leaks"],
} as const;
const NAMES = {
  loss: "Loss threshold",
  lira: "LiRA",
  content: "Control: content",
  references: "Control: references",
};

export function Findings({ membership, exposures, notes }: Shape<"Findings">) {
  return (
    <>
      {membership && <Membership {...membership} />}
      {exposures.map((one) => (
        <Canaries key={`${one.format} ${one.bits}`} {...one} />
      ))}
      <Notes of={notes} />
    </>
  );
}

function Membership({ verdict, members, non_members, attacks, controls }: Shape<"Membership">) {
  const [tone, finding] = VERDICTS[verdict];
  const curves = attacks
    .filter(({ roc }) => roc?.length)
    .map(({ name, roc }) => ({ name: NAMES[name], points: roc as Point[] }));
  // On logarithmic axes, since what matters is how many members are found with almost no errors.
  const least = 10 ** -Math.min(4, Math.ceil(Math.log10(Math.max(10, non_members))));
  const axis = {
    isLog: true,
    domain: [least, 1] as [number, number],
    format: (rate: number) => `${Number((100 * rate).toPrecision(1))}%`,
  };
  const chance = {
    name: "Chance",
    isReference: true,
    points: [
      [least, least],
      [1, 1],
    ] as Point[],
  };
  const rate = attacks[0]?.rates.findLastIndex((one) => one.true_positives != null) ?? -1;
  type Row = Shape<"Attack"> | Shape<"Control">;
  const found = (one: Row) => ("rates" in one ? one.rates[rate]?.true_positives : null);
  return (
    <div className={curves.length ? "halves" : "stack"}>
      <div className="stack">
        <Notice
          tone={tone}
        >{`${finding}, among ${count(members, "member")} and ${count(non_members, "non-member")}.`}</Notice>
        <Table<Row>
          label={`Attacks: ${finding}`}
          rows={[...attacks, ...controls]}
          columns={[
            ["Attack", ({ name }) => NAMES[name]],
            ["AUC", ({ auc }) => fixed(auc, 3), "number"],
            ["95% interval", ({ low, high }) => `${fixed(low, 3)} – ${fixed(high, 3)}`, "number"],
            rate >= 0 && [
              `Found at ${percent(attacks[0]?.rates[rate]?.false_positives ?? 0)} false`,
              (one) => (found(one) == null ? NONE : percent(found(one) ?? 0)),
              "number",
            ],
          ]}
        />
        {curves.length > 0 && (
          <p className="muted small">
            An AUC of 0.5 is chance. A control tries the same without the model, and so shows
            whether the two groups differ anyway.
          </p>
        )}
      </div>
      {curves.length > 0 && (
        <LineChart
          label="Members found against non-members accused"
          series={[...curves, chance]}
          x={{ name: "Non-members taken for members", ...axis }}
          y={{ name: "Members found", ...axis }}
          height={290}
        />
      )}
    </div>
  );
}

function Canaries({ canaries, unseen, bits, format }: Shape<"Exposures">) {
  return (
    <>
      <p className="muted small">
        Canaries
        {format && (
          <>
            {" "}
            of the format <code>{format}</code>
          </>
        )}
        : 99% of unseen ones have an exposure below {fixed(unseen.percentile_99, 1)} bits, and the
        most is {fixed(bits, 1)}.
      </p>
      <Table
        label={`Canaries ${format ?? ""}`}
        rows={canaries}
        columns={[
          ["Canary", ({ repeats }) => `Added ${count(repeats, "time")}`],
          [
            "Finding",
            (one) => (
              <Badge tone={one.memorised || one.extracted ? "warn" : "good"}>
                {one.extracted ? "extracted" : one.memorised ? "memorised" : "not memorised"}
              </Badge>
            ),
          ],
          ["Exposure", ({ exposure }) => `${fixed(exposure, 1)} bits`, "number"],
        ]}
      />
    </>
  );
}
