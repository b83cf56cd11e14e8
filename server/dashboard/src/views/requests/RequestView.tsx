import { useQuery } from "@tanstack/react-query";
import { FileCheck } from "lucide-react";
import { Link, useParams } from "wouter";
import { useRefreshAt } from "@/api/cache";
import { api, body } from "@/api/client";
import { CALM, LIVE, useJob } from "@/api/queries";
import type { Shape } from "@/api/types";
import { duration, moment, NONE, some, whole } from "@/format";
import { BuiltStages, JobProgress } from "@/jobs/JobProgress";
import { to } from "@/links";
import { useRole } from "@/session/holder";
import { BeforeAndAfter } from "@/studies/BeforeAndAfter";
import { Status } from "@/ui/Badge";
import { Card } from "@/ui/Card";
import { Facts, Figures } from "@/ui/Facts";
import { Loaded } from "@/ui/Loaded";
import { Notes } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { Table } from "@/ui/Table";
import { Aftermath } from "./Aftermath";
import { Deadline, isOpen, statusOf } from "./Deadline";

export function RequestView() {
  const erasure_id = Number(useParams().erasure);
  const mayProve = useRole("eraser");
  const request = useQuery({
    queryKey: ["erasure", erasure_id],
    queryFn: () => body(api.GET("/v1/forget/{erasure_id}", { params: { path: { erasure_id } } })),
    refetchInterval: ({ state: { data } }) => {
      if (!data || !isOpen(data)) return false;
      return data.status === "failed" || data.waiting_for?.length ? CALM : LIVE;
    },
  });
  const erasure = request.data;
  useRefreshAt(erasure && `${erasure.status} ${erasure.revoked.map((one) => one.successor)}`);
  const receipt = erasure && !isOpen(erasure) && mayProve && (
    <Link className="button primary" href={to.receipt(erasure_id)}>
      <FileCheck />
      Open the receipt
    </Link>
  );
  return (
    <Page
      title={`Request ${erasure_id}`}
      badges={<span role="status">{erasure && <Status of={statusOf(erasure)} />}</span>}
      back={["Requests", "/requests"]}
      actions={receipt}
    >
      <Loaded query={request}>{(found) => <Request erasure={found} />}</Loaded>
    </Page>
  );
}

function Request({ erasure }: { erasure: Shape<"Erasure"> }) {
  const { accepted_at, finished_at, waiting_for, unsearched, sites = [] } = erasure;
  return (
    <>
      <Notes tone="bad" of={[erasure.error, ...(erasure.alerts ?? [])]} />
      <Notes
        tone="warn"
        of={[
          waiting_for?.length
            ? `The registry has done all that it can until these sites are back online: ${some(waiting_for)}.`
            : null,
          erasure.unmatched.length
            ? `Ids that matched no record: ${whole(erasure.unmatched.length)}.`
            : null,
          unsearched?.length
            ? `Not searched, for want of a subject column: ${some(unsearched)}.`
            : null,
        ]}
      />
      <Notes of={erasure.notes} />
      <div className="halves">
        <Card>
          <Figures
            of={{
              "Records erased": whole(erasure.records),
              "Stages destroyed": whole(erasure.stages_destroyed),
              Took:
                accepted_at &&
                finished_at &&
                duration((Date.parse(finished_at) - Date.parse(accepted_at)) / 1000),
            }}
          />
          <Facts
            of={{
              Reference: erasure.reference && <bdi>{erasure.reference}</bdi>,
              Kind: erasure.reason,
              Filed: `${moment(accepted_at)}, by ${erasure.requested_by}`,
              Received: moment(erasure.received_at),
              Deadline: <Deadline of={erasure} />,
              Revoked:
                erasure.revoked.length > 0 &&
                erasure.revoked.map((one) => (
                  <Succession key={`${one.model}:${one.version}`} {...one} />
                )),
            }}
          />
        </Card>
        <div className="stack spread">
          {erasure.jobs.map((id) => (
            <Rebuild key={id} id={id} />
          ))}
          {sites.length > 0 && <Sites answers={sites} />}
        </div>
      </div>
      {erasure.revoked.length > 0 && <Aftermath erasure={erasure} />}
      {erasure.audit && <BeforeAndAfter audit={erasure.audit} />}
    </>
  );
}

function Succession({ model, version, successor, withdrawn, aliases }: Shape<"Revocation">) {
  const without = withdrawn
    ? "withdrawn, with no successor"
    : aliases.length
      ? "its successor is being built"
      : "no successor, since it had no alias";
  return (
    <p>
      <Link href={to.model(model, version)}>
        {model}:{version}
      </Link>{" "}
      {successor ? (
        <>
          →{" "}
          <Link href={to.model(model, successor)}>
            {model}:{successor}
          </Link>
        </>
      ) : (
        <span className="muted small">· {without}</span>
      )}
    </p>
  );
}

function Rebuild({ id }: { id: number }) {
  return (
    <Loaded query={useJob(id)}>
      {(job) => (
        <Card
          title={`${job.status === "done" ? "Rebuilt" : "Rebuilding"}: ${job.dataset}`}
          actions={
            <Link className="small" href={to.job(id)}>
              Job {id}
            </Link>
          }
        >
          <JobProgress job={job} />
          <BuiltStages job={job} />
        </Card>
      )}
    </Loaded>
  );
}

function Sites({ answers }: { answers: Shape<"SiteAnswer">[] }) {
  return (
    <Card title="Sites that were asked">
      <Table
        label="The sites’ answers"
        rows={answers}
        columns={[
          ["Site", (one) => one.site ?? "One that was taken out"],
          ["Answer", (one) => <Status of={one.status} />],
          ["Records dropped", (one) => one.records ?? NONE, "number"],
        ]}
      />
    </Card>
  );
}
