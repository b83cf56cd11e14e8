import { type ReactNode, useEffect, useRef, useState } from "react";
import { Link, useLocation } from "wouter";
import { useWrite } from "@/api/cache";
import type { Shape } from "@/api/types";
import { count, duration, some, whole, words } from "@/format";
import { to } from "@/links";
import { Dialog } from "@/ui/Dialog";
import { Facts, Figures } from "@/ui/Facts";
import { Notes, Problem } from "@/ui/Notice";
import { doomedIn } from "./marks";
import { type Foresight, file, idsOf, isAudited } from "./order";

export function DryRun(foresight: Foresight) {
  const { trace, plan } = foresight;
  const [isAsking, setAsking] = useState(false);
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), []); // the button that had it is gone
  const isFound = plan.status !== "no_match";
  const earlier = [...new Set(trace.ids.flatMap((id) => id.erasures.map((one) => one.erasure)))];
  return (
    <section className="dry-run stack" aria-label="Dry run">
      <div>
        <p className="eyebrow">Dry run</p>
        <h2 ref={heading} tabIndex={-1}>
          {plan.records
            ? `${count(plan.records, "record")} in ${count(trace.sources.length, "source")}`
            : isFound
              ? "Only the sites can tell"
              : "Nothing matches"}
        </h2>
      </div>
      {plan.records > 0 && <Cost {...foresight} />}
      <Notes tone="warn" of={warningsOf(foresight)} />
      <Facts
        of={{
          "Found in": names(
            trace.sources.map((source) => `${source.name} (${whole(source.records)})`),
            4,
          ),
          Destroys: names(kindsIn(trace)),
          Revokes: names(plan.revoked.map((one) => `${one.model}:${one.version}`)),
          Moves: names(
            plan.revoked
              .filter((one) => !one.withdrawn)
              .flatMap((one) => one.aliases.map((alias) => `${one.model}@${alias}`)),
          ),
          Asks: names(plan.sites?.flatMap(({ site }) => site ?? []) ?? []),
          "Named by": earlier.length > 0 && (
            <span className="row">
              {earlier.slice(-5).map((id) => (
                <Link key={id} href={to.request(id)}>
                  request {id}
                </Link>
              ))}
            </span>
          ),
        }}
      />
      <Notes of={plan.notes} />
      <div className="decision">
        <button
          type="button"
          className={isFound ? "danger" : undefined}
          onClick={() => setAsking(true)}
        >
          {isFound ? "Forget…" : "File the request anyway…"}
        </button>
      </div>
      {isAsking && <Confirmation {...foresight} onClose={() => setAsking(false)} />}
    </section>
  );
}

function Cost({ order, plan }: Foresight) {
  const { stages_destroyed, stages_trained, stages_total, estimated_seconds: seconds } = plan;
  const isWhole = plan.estimate_covers === "request";
  let caveat: ReactNode = (
    <>
      That time is the training’s alone, so the request takes longer. <code>apple tune</code>{" "}
      measures the rest.
    </>
  );
  if (isWhole)
    caveat = `That is on an idle registry${isAudited(order) ? ", without the audit" : ""}.`;
  if (seconds == null)
    caveat = plan.sites?.length
      ? "Its time depends on the sites."
      : "There is no estimate of its time.";
  return (
    <div className="stack tight">
      <Figures
        of={{
          Destroys: (
            <>
              {whole(stages_destroyed)} <small>{stages_destroyed === 1 ? "stage" : "stages"}</small>
            </>
          ),
          Retrains: (
            <>
              {whole(stages_trained)} <small>of {whole(stages_total)}</small>
            </>
          ),
          [isWhole ? "Takes about" : "Trains for"]: seconds != null && duration(seconds),
        }}
      />
      <p className="muted small">{caveat}</p>
    </div>
  );
}

/** A line breaks between names, and not at a hyphen within one. */
function names(all: string[], most = 8) {
  if (!all.length) return null;
  const parts = [...new Set(all.slice(0, most))];
  if (all.length > most) parts.push(`and ${whole(all.length - most)} more`);
  return (
    <span className="names">
      {parts.map((part) => (
        <bdi key={part}>{part}</bdi>
      ))}
    </span>
  );
}

/** The graph draws no score and no audit, though each is a stage too. */
function kindsIn(trace: Shape<"Trace">) {
  const kinds = Map.groupBy(doomedIn(trace), ({ kind }) => kind);
  return [...kinds].map(([kind, own]) => `${words(kind)} (${whole(own.length)})`);
}

function warningsOf({ trace, plan }: Foresight) {
  // In quotes, so that a stray space shows.
  const unmatched = plan.unmatched.flatMap(({ id }) => (id ? JSON.stringify(id) : []));
  const told = (names: string[] | undefined, text: string) =>
    names?.length ? `${text}: ${some(names)}.` : null;
  return [
    told(unmatched, "Ids are matched letter for letter, and no record has"),
    told(plan.unsearched, "Not searched, for want of a subject column"),
    told(plan.waiting_for, "The request stays open until these sites are back online"),
    trace.downloads.length
      ? `Out of reach: ${count(trace.downloads.length, "download")}, which the receipt will list.`
      : null,
  ];
}

function Confirmation({ onClose, ...foresight }: Foresight & { onClose: () => void }) {
  const { order, plan } = foresight;
  const [, navigate] = useLocation();
  const open = ([first, ...rest]: Shape<"Erasure">[]) =>
    navigate(first?.id && !rest.length ? to.request(first.id) : "/requests");
  const forget = useWrite(() => file(order), open);
  const [kind, ids] = idsOf(order);
  const noun = kind.slice(0, -1);
  const action = (
    <button
      type="button"
      className="danger"
      disabled={forget.isPending}
      onClick={() => forget.mutate()}
    >
      {forget.isPending ? "Filing…" : "Forget for good"}
    </button>
  );
  return (
    <Dialog
      title={`Forget ${ids.length === 1 ? `the ${noun} ${ids[0]}` : count(ids.length, noun)}?`}
      {...{ action, onClose }}
    >
      <p>
        This destroys {count(plan.records, "record")} and {count(plan.stages_destroyed, "stage")},
        and revokes {count(plan.revoked.length, "version")}
        {plan.sites?.length ? ", besides whatever the sites hold" : ""}. The same data cannot be
        added again until an admin allows it.
      </p>
      <Notes of={plan.notes} />
      <Notes tone="warn" of={[...warningsOf(foresight), "It cannot be cancelled or undone."]} />
      <Problem of={forget.error} />
    </Dialog>
  );
}
