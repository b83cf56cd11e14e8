import { Activity } from "lucide-react";
import { Link } from "wouter";
import { TrainModel } from "@/actions/TrainModel";
import { api } from "@/api/client";
import { isUnderWay, usePages } from "@/api/queries";
import { duration, moment, NONE, whole } from "@/format";
import { kindOf } from "@/jobs/JobProgress";
import { to } from "@/links";
import { Status } from "@/ui/Badge";
import { Card } from "@/ui/Card";
import { Empty } from "@/ui/Empty";
import { Loaded, Older } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Table } from "@/ui/Table";

export function JobsView() {
  const jobs = usePages(["jobs"], (query) => api.GET("/v1/jobs", { params: { query } }));
  return (
    <Page
      title="Training"
      lead="All that the registry builds, newest first."
      actions={jobs.data?.length ? <TrainModel /> : null}
    >
      <Loaded query={jobs}>
        {(rows) =>
          rows.length ? (
            <Card>
              <Table
                label="Jobs"
                rows={rows}
                columns={[
                  ["Job", (job) => <Link href={to.job(job.id)}>Job {job.id}</Link>],
                  ["Kind", kindOf],
                  ["Status", (job) => <Status of={job.status} />],
                  ["Model", (job) => <span className="unbroken">{job.model ?? NONE}</span>],
                  ["Dataset", (job) => job.dataset],
                  [
                    "Stages",
                    (job) =>
                      job.stages_to_do
                        ? `${whole(job.stages_done)} of ${whole(job.stages_to_do)}`
                        : NONE,
                    "number",
                  ],
                  [
                    "CPU time",
                    (job) => (isUnderWay(job) ? NONE : duration(job.cpu_seconds)),
                    "number",
                  ],
                  ["Submitted", (job) => moment(job.created_at), "number"],
                ]}
              />
              <Older of={jobs} />
            </Card>
          ) : (
            <Empty
              Icon={Activity}
              title="Nothing has been trained"
              action={<TrainModel />}
              command="apple train risk"
            >
              Start a training, and watch its stages land and its loss fall.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
