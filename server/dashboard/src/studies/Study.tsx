/** Findings about a model's latest version: shown if they exist, and else worked out on request. */
import { useQuery } from "@tanstack/react-query";
import type { LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { useLocation, useParams } from "wouter";
import { useRefreshAt, useWrite } from "@/api/cache";
import { api, body } from "@/api/client";
import { isUnderWay, type Ref, useJob, useModels } from "@/api/queries";
import type { Shape } from "@/api/types";
import { JobProgress } from "@/jobs/JobProgress";
import { Empty } from "@/ui/Empty";
import { Select } from "@/ui/Field";
import { Loaded } from "@/ui/Loaded";
import { Notes, Problem } from "@/ui/Notice";

const VERSION = "/v1/models/{model}/versions/{version}";

type Findings = { impact: Shape<"Impact">; audit: Shape<"Audit"> };

/** The model that the address names, and a control that picks another. */
export function useStudied(root: string) {
  const [, navigate] = useLocation();
  const { model: named } = useParams();
  const models = useModels();
  // A student has no records of its own, and a closed model answers nobody.
  const open = models.data?.filter(
    ({ aliases, recipe, closed }) => aliases.latest && !recipe.teaching && !closed,
  );
  const model = named ? open?.find(({ name }) => name === named) : open?.[0];
  const ref = model && { model: model.name, version: String(model.aliases.latest) };
  const options = open?.map(({ name, aliases }) => [name, `${name}:${aliases.latest}`] as const);
  const picker = options?.length ? (
    <Select
      aria-label="Model"
      value={model?.name ?? ""}
      options={model ? options : [["", "Choose a model"], ...options]}
      onChange={(next) => navigate(`${root}/${next}`)}
    />
  ) : null;
  const isLost = picker && !model;
  const lost = `There is nothing to show for “${named}”. Choose a model that has a version, and is neither a student nor closed.`;
  const query = isLost
    ? { ...models, data: undefined, error: new Error(lost) }
    : { ...models, data: open && (ref ?? null) };
  return { query, picker };
}

type Props<Kind extends keyof Findings> = {
  kind: Kind;
  path: Ref;
  offer: { Icon: LucideIcon; title: string; verb: string; about: string };
  children: (found: Findings[Kind]) => ReactNode;
};

export function Study<Kind extends keyof Findings>({ kind, path, offer, children }: Props<Kind>) {
  const route = `${VERSION}/${kind as keyof Findings}` as const;
  const findings = useQuery({
    queryKey: [kind, path],
    async queryFn() {
      const made = await body(api.GET(`${VERSION}/studies`, { params: { path } }));
      return made[kind]
        ? ((await body(api.GET(route, { params: { path } }))) as Findings[Kind])
        : null;
    },
  });
  const start = useWrite(() => body(api.POST(route, { params: { path } })));
  const action = start.data ? (
    <Running id={start.data.id} onRetry={start.reset} />
  ) : (
    <>
      <Problem of={start.error} />
      <button
        type="button"
        className="primary"
        disabled={start.isPending}
        onClick={() => start.mutate()}
      >
        {offer.verb}
      </button>
    </>
  );
  return (
    <Loaded query={findings}>
      {(found) =>
        found ? (
          children(found)
        ) : (
          <Empty Icon={offer.Icon} title={offer.title} action={action}>
            {offer.about}
          </Empty>
        )
      }
    </Loaded>
  );
}

function Running({ id, onRetry }: { id: number; onRetry: () => void }) {
  const job = useJob(id);
  useRefreshAt(job.data?.status === "done" ? "done" : "under way");
  return (
    <Loaded query={job}>
      {(found) =>
        isUnderWay(found) ? (
          <div className="running">
            <JobProgress job={found} />
          </div>
        ) : (
          found.status !== "done" && (
            <>
              <Notes tone="bad" of={[found.error ?? "It was cancelled."]} />
              <button type="button" onClick={onRetry}>
                Back
              </button>
            </>
          )
        )
      }
    </Loaded>
  );
}
