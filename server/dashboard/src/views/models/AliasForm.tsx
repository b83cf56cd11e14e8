import { useState } from "react";
import { useWrite } from "@/api/cache";
import { api } from "@/api/client";
import { useRole } from "@/session/holder";
import { Form, Input } from "@/ui/Field";
import { Problem } from "@/ui/Notice";
import type { TabProps } from "./tabs";

const ALIAS = "/v1/models/{model}/aliases/{alias}";

export function AliasForm({ model, version }: Omit<TabProps, "versions">) {
  const [name, setName] = useState("");
  const alias = name.trim().replace(/^@/, "");
  const isHere = version.aliases.includes(alias);
  const params = { path: { model: model.name, alias } };
  const change = useWrite(
    () =>
      isHere
        ? api.DELETE(ALIAS, { params })
        : api.PUT(ALIAS, { params, body: { version: version.version } }),
    () => setName(""),
  );
  if (!useRole("trainer") || version.status !== "ready") return null;
  return (
    <Form className="stack tight" onSubmit={change.mutate}>
      <div className="row">
        <Input
          aria-label="Alias"
          placeholder="An alias, such as live"
          required
          value={name}
          onChange={setName}
        />
        <button type="submit" disabled={change.isPending}>
          {isHere ? "Remove it from" : "Point it at"} version {version.version}
        </button>
      </div>
      <Problem of={change.error} />
    </Form>
  );
}
