import { useMutation, useQuery } from "@tanstack/react-query";
import { Download, Printer } from "lucide-react";
import { useParams } from "wouter";
import { api, body, save } from "@/api/client";
import type { Shape } from "@/api/types";
import { count, moment, some } from "@/format";
import { to } from "@/links";
import { BeforeAndAfter } from "@/studies/BeforeAndAfter";
import { Badge } from "@/ui/Badge";
import { Card } from "@/ui/Card";
import { Facts } from "@/ui/Facts";
import { Loaded } from "@/ui/Loaded";
import { Notes, Notice, Problem } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { Table } from "@/ui/Table";
import { Copies } from "./Copies";
import { isSignedBy, receiptIn } from "./envelope";

const RECEIPT = "/v1/forget/{erasure_id}/receipt";

export function ReceiptView() {
  const path = { erasure_id: Number(useParams().erasure) };
  const proof = useQuery({
    queryKey: ["receipt", path],
    async queryFn() {
      const [envelope, key] = await Promise.all([
        body(api.GET(RECEIPT, { params: { path } })) as Promise<Shape<"Envelope">>,
        body(api.GET("/v1/receipts/key")),
      ]);
      return {
        receipt: receiptIn(envelope),
        keyid: key.keyid,
        isSigned: await isSignedBy(envelope, key.public_key),
      };
    },
  });
  const download = useMutation({
    async mutationFn(format: "json" | "html") {
      const content = await body(
        api.GET(RECEIPT, { params: { path, query: { format } }, parseAs: "blob" }),
      );
      save(content, `receipt-${path.erasure_id}.${format}`);
    },
  });
  const actions = proof.data && (
    <>
      <button type="button" onClick={() => download.mutate("html")}>
        <Printer />
        Page to print
      </button>
      <button type="button" className="primary" onClick={() => download.mutate("json")}>
        <Download />
        Signed file
      </button>
    </>
  );
  return (
    <Page
      title={`Receipt ${path.erasure_id}`}
      lead={proof.data?.receipt.summary}
      back={["The request", to.request(path.erasure_id)]}
      actions={actions}
    >
      <Problem of={download.error} />
      <Loaded query={proof}>{(found) => <Receipt {...found} />}</Loaded>
    </Page>
  );
}

type Props = { receipt: Shape<"Receipt">; keyid: string; isSigned: boolean | undefined };

function Receipt({ receipt, keyid, isSigned }: Props) {
  return (
    <>
      {isSigned && (
        <Notice tone="good">
          Your browser has checked the signature against this registry’s key. `apple receipt verify`
          checks the signed file with no server.
        </Notice>
      )}
      {isSigned === false && (
        <Notice tone="bad">
          The signature does not match this registry’s key. Do not rely on this receipt.
        </Notice>
      )}
      {isSigned === undefined && (
        <Notice>
          This browser cannot check the signature here. `apple receipt verify` checks the signed
          file.
        </Notice>
      )}
      <Notes tone="bad" of={receipt.alerts} />
      <div className="halves">
        <Card title="The request">
          <Facts
            of={{
              Reference: receipt.reference && <bdi>{receipt.reference}</bdi>,
              Request: `${receipt.reason}, by ${receipt.requested_by}`,
              Searched:
                receipt.dataset ??
                (receipt.unsearched?.length
                  ? "the datasets with a subject column"
                  : "all datasets"),
              "Not searched": some(receipt.unsearched ?? [], Infinity),
              Received: moment(receipt.received_at),
              Ended: moment(receipt.finished_at),
              Deadline: (
                <span className="row">
                  {moment(receipt.deadline)}
                  <Badge tone={receipt.overdue ? "bad" : "good"}>
                    {receipt.overdue ? "missed" : "met"}
                  </Badge>
                </span>
              ),
              Sites: receipt.sites?.length
                ? `${receipt.sites.filter((one) => one.acknowledgement).length} of ${count(receipt.sites.length, "site")} signed`
                : null,
              Reissued: receipt.reissued && "after a restore",
            }}
          />
        </Card>
        <Card title="The proof" lead="It names nobody: an id appears only as a keyed pseudonym.">
          <Table
            label="What was named"
            rows={receipt.selected}
            most={5}
            columns={[
              ["Named", (one) => one.kind],
              ["Pseudonym", (one) => <code>{one.pseudonym}</code>],
              ["Found", (one) => (one.matched ? "yes" : "no")],
            ]}
          />
          <Facts
            of={{
              Key: <code className="digest">{keyid}</code>,
              [`Log entry ${receipt.log.number}`]: (
                <code className="digest">{receipt.log.hash}</code>
              ),
            }}
          />
        </Card>
      </div>
      <Copies copies={receipt.copies} />
      {receipt.audit && <BeforeAndAfter audit={receipt.audit} />}
      <Card title="What a forget cannot reach">
        <ul className="stack tight bullets">
          {receipt.out_of_reach.map((limit) => (
            <li key={limit}>{limit}</li>
          ))}
        </ul>
      </Card>
    </>
  );
}
