import { useMutation } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { useState } from "react";
import { api, body, Refusal, save } from "@/api/client";
import { type Ref, refOf } from "@/api/queries";
import type { Shape } from "@/api/types";
import { Dialog } from "@/ui/Dialog";
import { Choice } from "@/ui/Field";
import { Notice, Problem } from "@/ui/Notice";

const VERSION = "/v1/models/{model}/versions/{version}";
const FORMS = [
  ["safetensors", "safetensors"],
  ["onnx", "ONNX"],
  ["onnx-int8", "ONNX, int8"],
] as const;
type Form = (typeof FORMS)[number][0];

async function fetchAs(ref: Ref, form: Form) {
  if (form === "safetensors")
    return body(api.GET(`${VERSION}/weights`, { params: { path: ref }, parseAs: "blob" }));
  const path = { ...ref, form };
  let built = await body(api.POST(`${VERSION}/exports/{form}`, { params: { path } }));
  while (built.status === "building") {
    built = await body(
      api.GET(`${VERSION}/exports/{form}`, { params: { path, query: { wait: 30 } } }),
    );
  }
  if (built.error) throw new Refusal(built.error);
  return body(api.GET(`${VERSION}/exports/{form}/file`, { params: { path }, parseAs: "blob" }));
}

export function Downloads({ version }: { version: Shape<"Version"> }) {
  const [isAsking, setAsking] = useState(false);
  const [form, setForm] = useState<Form>("safetensors");
  const ref = refOf(version);
  const download = useMutation({
    mutationFn: async () =>
      save(
        await fetchAs(ref, form),
        `${ref.model}-${ref.version}.${form.replace("onnx-int8", "int8.onnx")}`,
      ),
    onSuccess: () => setAsking(false),
  });
  const action = (
    <button
      type="button"
      className="primary"
      disabled={download.isPending}
      onClick={() => download.mutate()}
    >
      {download.isPending ? "Preparing…" : "Save the file"}
    </button>
  );
  return (
    <>
      <button type="button" onClick={() => setAsking(true)}>
        <Download />
        Download
      </button>
      {isAsking && (
        <Dialog
          title={`Download ${ref.model}:${ref.version}`}
          action={action}
          onClose={() => setAsking(false)}
        >
          <Choice label="Format" options={FORMS} value={form} onChange={setForm} />
          <Notice>
            No forget can reach a downloaded copy. It is logged under your token’s name, and later
            receipts list it.
          </Notice>
          <Problem of={download.error} />
        </Dialog>
      )}
    </>
  );
}
