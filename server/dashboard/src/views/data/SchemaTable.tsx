import type { Shape } from "@/api/types";
import { naturally, some } from "@/format";
import { Badge } from "@/ui/Badge";
import { Facts } from "@/ui/Facts";
import { Select } from "@/ui/Field";
import { Table } from "@/ui/Table";
import { isRole, USES, type Use, usesIn } from "./uses";

type Props = { schema: Shape<"Schema">; onChange?: (name: string, use: Use) => void };

export function SchemaTable({ schema, onChange }: Props) {
  const { kind, task, target, classes = [], image_shape } = schema;
  const uses = usesIn(schema);
  if (onChange) uses.sort(([a], [b]) => naturally(a, b)); // or a row would move as it is changed
  const fits = (use: string) =>
    kind === "text" ? use === "ignore" || isRole(use as Use) : use !== "text_column";
  const options = Object.entries(USES).filter(([use]) => fits(use)) as [Use, string][];
  return (
    <>
      <Facts
        of={{
          Kind: kind,
          Task: `${task} ${target ?? ""}`,
          Classes: some(classes, 12),
          Shape: image_shape?.join(" × "),
        }}
      />
      {kind !== "image" && (
        <Table
          label="Columns"
          rows={uses}
          most={onChange ? 100 : 20}
          columns={[
            ["Column", ([name]) => <bdi>{name}</bdi>],
            [
              "Use",
              ([name, use]) => {
                if (onChange)
                  return (
                    <Select
                      aria-label={`Use of ${name}`}
                      value={use}
                      options={options}
                      onChange={(next) => onChange(name, next)}
                    />
                  );
                return isRole(use) ? (
                  <Badge tone="info">{USES[use]}</Badge>
                ) : (
                  <span className="muted">{USES[use]}</span>
                );
              },
            ],
          ]}
        />
      )}
    </>
  );
}
