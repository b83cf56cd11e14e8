import type { Shape } from "@/api/types";
import { count, moment, sentence } from "@/format";
import { Status } from "@/ui/Badge";
import { Card } from "@/ui/Card";
import { Table } from "@/ui/Table";

export function Copies({ copies }: { copies: Shape<"Copies"> }) {
  const as = <Copy extends { outcome?: string }>(
    own: Copy[],
    tell: (copy: Copy) => [string, string],
  ) => own.map((copy) => ({ told: tell(copy), outcome: copy.outcome ?? "out_of_reach" }));
  // What is out of reach comes first: it is all that somebody may still have to act on.
  const rows = [
    ...as(copies.downloads, (one) => [
      "download",
      `${one.model}:${one.version} as ${one.form}, by ${one.by} on ${moment(one.at)}${one.certain === false ? ", which may hold the data" : ""}`,
    ]),
    ...as(copies.backups, (one) => ["backup", `${one.name}, of ${moment(one.created_at)}`]),
    ...as(copies.rows, (one) => ["rows", `${count(one.records, "record")} of ${one.dataset}`]),
    ...as(copies.versions, (one) => [
      "version",
      `${one.model}:${one.version}${one.successor ? `, succeeded by ${one.model}:${one.successor}` : ""}`,
    ]),
    ...as([...copies.exports, ...copies.stages], (one) => [one.kind, one.place]),
  ];
  if (!rows.length) return null;
  return (
    <Card
      title="What became of each copy"
      lead="A copy that is replaced was destroyed, and built again without the data."
    >
      <Table
        label="Copies"
        rows={rows}
        most={12}
        columns={[
          ["Copy", ({ told }) => sentence(told[0])],
          ["Of", ({ told }) => told[1]],
          ["Outcome", ({ outcome }) => <Status of={outcome} />],
        ]}
      />
    </Card>
  );
}
