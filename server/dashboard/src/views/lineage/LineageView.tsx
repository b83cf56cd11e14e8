import { Waypoints } from "lucide-react";
import { useMemo } from "react";
import { useLocation, useParams } from "wouter";
import { AddData } from "@/actions/AddData";
import { useLineage } from "@/api/queries";
import { Canvas } from "@/graph/Canvas";
import type { Emphasis } from "@/graph/emphasis";
import { type Graph, graphOf, partOf, reach } from "@/graph/graph";
import { familiesOf, findGroup } from "@/graph/groups";
import { to } from "@/links";
import { Legend } from "@/ui/Cell";
import { Empty } from "@/ui/Empty";
import { Check, Select } from "@/ui/Field";
import { Loaded } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { useDraft } from "@/ui/useDraft";
import { Inspector, Overview } from "./Inspector";
import { Search } from "./Search";
import "./lineage.css";

export function LineageView() {
  const lineage = useLineage();
  const whole = useMemo(() => lineage.data && graphOf(lineage.data), [lineage.data]);
  const { draft, bind } = useDraft({ dataset: "", revoked: true });
  const [, navigate] = useLocation();
  const select = (id = "") => navigate(to.node(id), { replace: true });
  const shown = useMemo(() => {
    if (!whole) return undefined;
    return partOf(
      whole,
      ({ dataset, revoked }) =>
        (draft.revoked || !revoked) && ["", dataset].includes(draft.dataset),
    );
  }, [whole, draft]);
  const datasets = [...new Set(lineage.data?.nodes.map((node) => node.dataset))];
  const tools = shown && datasets.length > 0 && (
    <>
      <Check {...bind("revoked")}>Show revoked</Check>
      {datasets.length > 1 && (
        <Select
          aria-label="Dataset"
          options={[["", "All datasets"], ...datasets]}
          {...bind("dataset")}
        />
      )}
      <Search graph={shown} onSelect={select} />
    </>
  );
  return (
    <Page title="Lineage" lead="Which data is in which model." actions={tools} fills>
      <Loaded query={{ ...lineage, data: shown }}>
        {(graph) =>
          datasets.length ? (
            <Explorer graph={graph} onSelect={select} />
          ) : (
            <Empty
              Icon={Waypoints}
              title="Nothing to trace yet"
              action={<AddData />}
              command={"apple add visits visits.csv --target readmitted\napple train risk"}
            >
              Add a file and train a model on it. Each source is then drawn here, with every shard,
              version and export that it feeds.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function Explorer({ graph, onSelect }: { graph: Graph; onSelect: (id?: string) => void }) {
  const { node: id = "" } = useParams();
  const families = useMemo(() => familiesOf(graph), [graph]);
  const selection = useMemo(() => {
    const [node, group] = [graph.nodes.get(id), findGroup(families, id)];
    const members = group?.members ?? (node && ([node] as [typeof node]));
    if (!members) return undefined;
    const ids = members.map((one) => one.id);
    const [upstream, downstream] = [reach(graph, ids, "upstream"), reach(graph, ids, "downstream")];
    return { name: group?.name ?? members[0].name, members, upstream, downstream };
  }, [graph, families, id]);
  const emphasis = useMemo((): Emphasis => {
    if (!selection) return {};
    const { members, upstream, downstream } = selection;
    const lit = new Set([...members, ...upstream, ...downstream].map((node) => node.id));
    return { lit, tone: "good", selected: id };
  }, [selection, id]);
  return (
    <div className="workbench">
      <Canvas
        {...{ graph, families, emphasis, onSelect }}
        legend={<Legend of={{ kept: "A shard’s stage", destroyed: "Destroyed" }} />}
      />
      <aside className="card stack" aria-label="Selection">
        {selection ? (
          <Inspector {...selection} onSelect={onSelect} />
        ) : (
          <Overview graph={graph} isLost={id !== ""} />
        )}
      </aside>
    </div>
  );
}
