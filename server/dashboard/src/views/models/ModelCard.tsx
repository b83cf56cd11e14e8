import { useQuery } from "@tanstack/react-query";
import { Download } from "lucide-react";
import Markdown from "markdown-to-jsx/react";
import { api, body, save } from "@/api/client";
import { refOf } from "@/api/queries";
import { Loaded } from "@/ui/Loaded";
import type { TabProps } from "./tabs";

// The page has its own first heading.
const OPTIONS = {
  disableParsingRawHTML: true,
  overrides: { h1: { component: "h2" }, h2: { component: "h3" } },
} as const;

export function ModelCard({ version }: TabProps) {
  const path = refOf(version);
  const card = useQuery({
    queryKey: ["card", path],
    queryFn: () =>
      body(api.GET("/v1/models/{model}/versions/{version}/card", { params: { path } })),
  });
  return (
    <Loaded query={card}>
      {({ markdown }) => (
        <article className="card prose">
          <button
            type="button"
            onClick={() => save(new Blob([markdown]), `${path.model}-${path.version}.md`)}
          >
            <Download />
            Markdown
          </button>
          <Markdown options={OPTIONS}>{markdown}</Markdown>
        </article>
      )}
    </Loaded>
  );
}
