import { useQuery } from "@tanstack/react-query";
import { Building2 } from "lucide-react";
import { Link } from "wouter";
import { api, everyPage } from "@/api/client";
import { CALM } from "@/api/queries";
import type { Shape } from "@/api/types";
import { fromNow, NONE, whole } from "@/format";
import { to } from "@/links";
import { SecurityLabel, Status } from "@/ui/Badge";
import { Card } from "@/ui/Card";
import { Empty } from "@/ui/Empty";
import { Figures } from "@/ui/Facts";
import { Loaded } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Table } from "@/ui/Table";

export function SitesView() {
  const sites = useQuery({
    queryKey: ["sites"],
    queryFn: () => everyPage((query) => api.GET("/v1/sites", { params: { query } })),
    refetchInterval: CALM,
  });
  return (
    <Page
      title="Sites"
      lead="A site trains on rows that never leave it, and signs for each erasure."
    >
      <Loaded query={sites}>
        {(rows) =>
          rows.length ? (
            <Sites rows={rows} />
          ) : (
            <Empty
              Icon={Building2}
              title="No site yet"
              command={
                "apple site invite north --dataset visits\napple site run visits.csv --code CODE"
              }
            >
              An admin invites a site, and the site runs the second command beside its own file.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function Sites({ rows }: { rows: Shape<"Site">[] }) {
  const online = rows.filter(({ status }) => status === "online").length;
  return (
    <>
      <Card>
        <Figures
          of={{
            Online: (
              <>
                {online} <small>of {rows.length}</small>
              </>
            ),
            "Records at sites": whole(rows.reduce((sum, site) => sum + site.records, 0)),
            "Erasures waiting": new Set(rows.flatMap((site) => site.open_erasures)).size,
          }}
        />
      </Card>
      <Card>
        <Table
          label="All sites"
          rows={rows}
          most={100}
          columns={[
            ["Site", ({ name }) => <strong className="unbroken">{name}</strong>],
            ["Status", ({ status }) => <Status of={status} />],
            [
              "Waiting erasures",
              ({ open_erasures: open }) =>
                open.length ? (
                  <span className="row">
                    {open.map((id) => (
                      <Link key={id} href={to.request(id)}>
                        request {id}
                      </Link>
                    ))}
                  </span>
                ) : (
                  NONE
                ),
            ],
            ["Round", ({ round }) => round ?? NONE],
            ["Since", ({ since }) => <span className="unbroken">{fromNow(since)}</span>],
            ["Dataset", ({ dataset }) => <Link href={to.dataset(dataset)}>{dataset}</Link>],
            ["Label", ({ label }) => <SecurityLabel name={label} />],
            ["Records", ({ records }) => whole(records), "number"],
          ]}
        />
      </Card>
    </>
  );
}
