import { Link, useParams } from "wouter";
import { useRefreshAt, useWrite } from "@/api/cache";
import { api } from "@/api/client";
import { isUnderWay, useJob, useJobStages } from "@/api/queries";
import type { Shape } from "@/api/types";
import { LineChart, type Point } from "@/charts/LineChart";
import { duration, moment, naturally, shardName } from "@/format";
import { BuiltStages, JobProgress, kindOf } from "@/jobs/JobProgress";
import { to } from "@/links";
import { METRICS, metricsIn, score } from "@/scores";
import { useRole } from "@/session/holder";
import { Status } from "@/ui/Badge";
import { Card } from "@/ui/Card";
import { Facts } from "@/ui/Facts";
import { Loaded } from "@/ui/Loaded";
import { Notes, Problem } from "@/ui/Notice";
import { Page } from "@/ui/Page";

const TRAINS = ["train", "erase", "succeed", "distill"];

export function JobView() {
  const job_id = Number(useParams().job);
  const query = useJob(job_id);
  const job = query.data;
  const mayCancel = useRole("trainer") && job && isUnderWay(job) && job.kind !== "erase";
  const cancel = useWrite(() =>
    api.POST("/v1/jobs/{job_id}/cancel", { params: { path: { job_id } } }),
  );
  useRefreshAt(job?.status);
  const actions = (
    <>
      {mayCancel && (
        <button type="button" disabled={cancel.isPending} onClick={() => cancel.mutate()}>
          Cancel
        </button>
      )}
      {job?.result && (
        <Link className="button primary" href={to.model(job.result.model, job.result.version)}>
          Open {job.result.model}:{job.result.version}
        </Link>
      )}
    </>
  );
  return (
    <Page
      title={job ? `Job ${job_id}: ${kindOf(job)}` : `Job ${job_id}`}
      badges={<span role="status">{job && <Status of={job.status} />}</span>}
      back={["Training", "/jobs"]}
      actions={actions}
    >
      <Problem of={cancel.error} />
      <Loaded query={query}>{(found) => <Job job={found} />}</Loaded>
    </Page>
  );
}

function Job({ job }: { job: Shape<"Job"> }) {
  const built = job.result && "new_version" in job.result ? job.result : undefined;
  const verification = job.result && "verified" in job.result ? job.result : undefined;
  const scores = metricsIn([built?.scores]).map((metric) => [
    METRICS[metric],
    score(metric, built?.scores?.[metric]),
  ]);
  return (
    <>
      <Notes tone="bad" of={[job.error]} />
      <Notes of={built?.notes} />
      <div className="halves tops">
        <Card title="Progress">
          <JobProgress job={job} />
          <BuiltStages job={job} />
          <Facts
            of={{
              Model: job.model && <Link href={to.model(job.model)}>{job.model}</Link>,
              Dataset: <Link href={to.dataset(job.dataset)}>{job.dataset}</Link>,
              Submitted: moment(job.created_at),
              "CPU time": !isUnderWay(job) && duration(job.cpu_seconds),
              Reused:
                built &&
                `${built.stages_total - built.stages_trained} of ${built.stages_total} stages`,
              Matched:
                verification &&
                `${verification.stages_matched} of ${verification.stages_total} stages`,
              ...Object.fromEntries(scores),
            }}
          />
        </Card>
        {TRAINS.includes(job.kind) && <Loss job={job} />}
      </div>
    </>
  );
}

function Loss({ job }: { job: Shape<"Job"> }) {
  const stages = useJobStages(job).data ?? [];
  // An erasure builds several models at once, and a shard's line must not run through two.
  const lines: { name: string; points: Point[] }[] = [];
  const latest = new Map<string, Point[]>();
  for (const stage of stages) {
    if (stage.loss == null) continue;
    const name = shardName(stage);
    if ((latest.get(name)?.at(-1)?.[0] ?? Infinity) >= stage.slice) {
      const points: Point[] = [];
      lines.push({ name: latest.has(name) ? `${name}, from stage ${stage.id}` : name, points });
      latest.set(name, points);
    }
    latest.get(name)?.push([stage.slice, stage.loss]);
  }
  const step = stages.every(({ kind }) => kind === "round") ? "Round" : "Slice";
  const none =
    isUnderWay(job) && !stages.length
      ? "It appears with the first stage."
      : "There is none to show. Private models keep none, nor does a stage that an erasure has reached.";
  return (
    <Card title="Loss" lead="Of each shard on its own records, after each stage.">
      {lines.length ? (
        <LineChart
          label="Training loss"
          series={lines.sort((a, b) => naturally(a.name, b.name))}
          x={{ name: step, isWhole: true }}
          y={{ name: "Loss" }}
          height={280}
        />
      ) : (
        <p className="muted">{none}</p>
      )}
    </Card>
  );
}
