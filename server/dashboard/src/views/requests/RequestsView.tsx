import { useQuery } from "@tanstack/react-query";
import { Inbox } from "lucide-react";
import { Link } from "wouter";
import { api, everyPage } from "@/api/client";
import { CALM, usePages } from "@/api/queries";
import type { Shape } from "@/api/types";
import { day, NONE, some, whole } from "@/format";
import { to } from "@/links";
import { useRole } from "@/session/holder";
import { Status } from "@/ui/Badge";
import { Card } from "@/ui/Card";
import { Empty } from "@/ui/Empty";
import { Loaded, Older } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Table } from "@/ui/Table";
import { Deadline, isOpen, statusOf } from "./Deadline";

export function RequestsView() {
  const action = useRole("eraser") && (
    <Link className="button primary" href={to.forget()}>
      New request
    </Link>
  );
  const all = usePages(["erasures"], (paging) =>
    api.GET("/v1/forget", { params: { query: { ...paging, search: {} } } }),
  );
  // Fetched apart, so that an old one that is still open is never behind "older ones".
  const open = useQuery({
    queryKey: ["open erasures"],
    queryFn: () =>
      everyPage((paging) =>
        api.GET("/v1/forget", { params: { query: { ...paging, search: { open: true } } } }),
      ),
    select: (found) =>
      found.toSorted((a, b) => Date.parse(a.deadline ?? "") - Date.parse(b.deadline ?? "")),
    refetchInterval: CALM,
  });
  return (
    <Page
      title="Requests"
      lead="Every erasure, with its deadline and its proof."
      actions={all.data?.length ? action : null}
    >
      <Loaded query={all}>
        {(erasures) =>
          erasures.length ? (
            <>
              <Card title="Open" lead="The nearest deadline comes first.">
                <Loaded query={open}>
                  {(rows) =>
                    rows.length ? (
                      <Requests label="Open requests" rows={rows} />
                    ) : (
                      <p className="muted">No request is waiting.</p>
                    )
                  }
                </Loaded>
              </Card>
              {(erasures.some((one) => !isOpen(one)) || all.hasNextPage) && (
                <Card title="Ended">
                  <Requests label="Ended requests" rows={erasures.filter((one) => !isOpen(one))} />
                  <Older of={all} />
                </Card>
              )}
            </>
          ) : (
            <Empty
              Icon={Inbox}
              title="No request yet"
              action={action}
              command="apple forget visits --subject 007"
            >
              Each request to forget is listed here until it has ended, and then keeps its signed
              receipt.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function Requests({ label, rows }: { label: string; rows: Shape<"Erasure">[] }) {
  const mayProve = useRole("eraser");
  return (
    <Table
      {...{ label, rows }}
      most={200}
      columns={[
        ["Request", (one) => <Link href={to.request(one.id ?? 0)}>Request {one.id}</Link>],
        ["Deadline", (one) => <Deadline of={one} />],
        [
          "Status",
          (one) => (
            <span className="row">
              <Status of={statusOf(one)} />
              {one.waiting_for?.length ? (
                <span className="muted small unbroken">for {some(one.waiting_for, 3)}</span>
              ) : null}
            </span>
          ),
        ],
        ["Reference", (one) => <bdi className="unbroken">{one.reference ?? NONE}</bdi>],
        ["Received", (one) => <span className="unbroken">{day(one.received_at)}</span>],
        ["Kind", (one) => one.reason],
        [
          "Datasets",
          (one) =>
            some(
              [...new Set([...one.datasets, ...(one.sites ?? []).map((site) => site.dataset)])],
              3,
            ) || NONE,
        ],
        ["Records", (one) => whole(one.records), "number"],
        mayProve &&
          !rows.some(isOpen) && [
            "Proof",
            (one) => <Link href={to.receipt(one.id ?? 0)}>Receipt</Link>,
          ],
      ]}
    />
  );
}
