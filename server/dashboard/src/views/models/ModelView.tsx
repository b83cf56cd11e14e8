import { useQuery } from "@tanstack/react-query";
import { Boxes } from "lucide-react";
import { Link, useLocation, useParams } from "wouter";
import { useRefreshAt } from "@/api/cache";
import { api, body, everyPage } from "@/api/client";
import { CALM, isWithheld, useVersion } from "@/api/queries";
import type { Shape } from "@/api/types";
import { to } from "@/links";
import { Empty } from "@/ui/Empty";
import { Select } from "@/ui/Field";
import { Loaded } from "@/ui/Loaded";
import { Notes } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { Compare } from "./Compare";
import { Downloads } from "./Downloads";
import { ModelCard } from "./ModelCard";
import { Overview } from "./Overview";
import { Predict } from "./Predict";
import { Traits } from "./Traits";
import { versionOptions } from "./tabs";
import "./models.css";

const TABS = {
  overview: { name: "Overview", Tab: Overview },
  compare: { name: "Compare", Tab: Compare },
  card: { name: "Model card", Tab: ModelCard },
  predict: { name: "Predict", Tab: Predict },
};

const WITHHELD =
  "Some of its stages are withheld until a site has answered an erasure. Meanwhile the other shards predict, and it cannot be downloaded.";

export function ModelView() {
  const { model: name = "", version: ref = "latest", tab = "overview" } = useParams();
  const [, navigate] = useLocation();
  const path = { model: name };
  const whole = useQuery({
    queryKey: ["model", name],
    queryFn: () =>
      Promise.all([
        body(api.GET("/v1/models/{model}", { params: { path } })),
        everyPage((query) => api.GET("/v1/models/{model}/versions", { params: { path, query } })),
      ]),
    refetchInterval: CALM,
  });
  const [model, versions = []] = whole.data ?? [];
  const number = String(model?.aliases[ref] ?? ref);
  const listed = versions.find((one) => String(one.version) === number);
  const detail = useVersion({ model: name, version: number }, versions.length > 0);
  useRefreshAt(listed?.status);
  const waits = listed?.status === "ready" && detail.data && isWithheld(detail.data);
  const { Tab } = TABS[tab as keyof typeof TABS] ?? TABS.overview;
  const actions = model && listed && (
    <>
      <Select
        aria-label="Version"
        value={number}
        options={versionOptions(versions)}
        onChange={(next) => navigate(to.model(name, next, tab))}
      />
      {listed.status === "ready" && listed.labels.length > 0 && !model.closed && !waits && (
        <Downloads key={number} version={listed} />
      )}
    </>
  );
  return (
    <Page
      title={name}
      badges={model && <Traits model={model} />}
      lead={model?.description}
      back={["Models", "/models"]}
      actions={actions}
    >
      <Loaded query={whole}>
        {([model]) =>
          versions.length ? (
            <>
              <nav className="tabs" aria-label="Parts of the model">
                {Object.entries(TABS).map(([key, one]) => (
                  <Link
                    key={key}
                    href={to.model(name, ref, key)}
                    aria-current={one.Tab === Tab && "page"}
                  >
                    {one.name}
                  </Link>
                ))}
              </nav>
              <Notes
                tone="warn"
                of={[listed && ending(listed), waits ? WITHHELD : null, listed?.alert]}
              />
              <Loaded query={detail}>
                {(found) => (
                  <Tab
                    key={found.version}
                    {...{ model, versions }}
                    version={{ ...found, ...listed }}
                  />
                )}
              </Loaded>
            </>
          ) : (
            <Empty Icon={Boxes} title="No version yet" command={`apple train ${name}`}>
              Its first training has not ended. <Link href="/jobs">Training</Link> shows how far it
              has come.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function ending({ status, successor, version }: Shape<"Version">) {
  if (status === "ready") return null;
  const cause = status === "revoked" ? "An erasure revoked" : "`apple gc` collected";
  return `${cause} version ${version}, so its weights and scores are gone.${successor ? ` Version ${successor} took its place.` : ""}`;
}
