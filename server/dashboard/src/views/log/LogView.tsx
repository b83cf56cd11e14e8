import { ScrollText } from "lucide-react";
import { useState } from "react";
import { api } from "@/api/client";
import { usePages } from "@/api/queries";
import type { Shape } from "@/api/types";
import { moment, NONE, setting, words } from "@/format";
import { Badge, type Tone } from "@/ui/Badge";
import { Card } from "@/ui/Card";
import { Empty } from "@/ui/Empty";
import { Input } from "@/ui/Field";
import { Loaded, Older } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Table } from "@/ui/Table";
import "./log.css";

const TONES: [RegExp, Tone][] = [
  [/^erasure\.accepted|revoked|withdrawn|alert/, "bad"],
  [/downloaded|^backup\.made/, "warn"],
  [/^receipt|^erasure\.done|published/, "good"],
];

export function LogView() {
  const log = usePages(["log"], (paging) =>
    api.GET("/v1/log", { params: { query: { ...paging, newest_first: true } } }),
  );
  const [sought, setSought] = useState("");
  const filter = log.data?.length ? (
    <Input
      aria-label="Filter the entries"
      placeholder="Filter these entries"
      autoComplete="off"
      value={sought}
      onChange={setSought}
    />
  ) : null;
  const matches = (entry: Shape<"Entry">) =>
    entry.body.toLowerCase().includes(sought.trim().toLowerCase());
  return (
    <Page
      title="Audit log"
      lead={
        <>
          Every write and download, in a chain of hashes that <code>apple log verify</code> checks.
        </>
      }
      actions={filter}
    >
      <Loaded query={log}>
        {(entries) =>
          entries.length ? (
            <Card>
              <Table
                label="Entries"
                rows={entries.filter(matches)}
                columns={[
                  ["Entry", ({ number }) => <span className="muted">{number}</span>],
                  [
                    "Action",
                    ({ action }) => (
                      <Badge tone={action ? TONES.find(([kind]) => kind.test(action))?.[1] : "bad"}>
                        {action ?? "damaged"}
                      </Badge>
                    ),
                  ],
                  ["Time", ({ at }) => <span className="unbroken">{moment(at)}</span>],
                  ["By", ({ actor }) => <span className="unbroken">{actor ?? NONE}</span>],
                  ["Details", (entry) => <Details key={entry.number} {...entry} />],
                ]}
              />
              {!entries.some(matches) && (
                <p className="muted">None of the entries that are loaded matches.</p>
              )}
              <Older of={log} />
            </Card>
          ) : (
            <Empty Icon={ScrollText} title="Nothing has happened yet">
              The first upload, token or training will be the first entry.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function Details({ details, body, hash }: Shape<"Entry">) {
  const plain = Object.entries(details ?? {}).filter(
    ([, value]) => value != null && typeof value !== "object",
  );
  return (
    <details className="entry">
      <summary className="clipped">
        {plain.map(([name, value]) => `${words(name)} ${brief(setting(value))}`).join(" · ") ||
          "The entry"}
      </summary>
      <pre>{`${details ? JSON.stringify(details, null, 2) : body}\n\nhash ${hash}`}</pre>
    </details>
  );
}

/** Pseudonyms and keys are told apart by their beginnings. */
const brief = (value: string) => (value.length > 30 ? `${value.slice(0, 10)}…` : value);
