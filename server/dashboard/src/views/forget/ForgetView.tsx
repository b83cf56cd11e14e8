import { useMutation } from "@tanstack/react-query";
import { Eraser } from "lucide-react";
import { useMemo } from "react";
import { useParams } from "wouter";
import { cache } from "@/api/cache";
import { useDatasets, useLineage } from "@/api/queries";
import { Canvas } from "@/graph/Canvas";
import { type Graph, graphOf, partOf } from "@/graph/graph";
import { Legend } from "@/ui/Cell";
import { Empty } from "@/ui/Empty";
import { Loaded } from "@/ui/Loaded";
import { Problem } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { useDraft } from "@/ui/useDraft";
import { DryRun } from "./DryRun";
import { marksOf } from "./marks";
import { OrderForm } from "./OrderForm";
import { BLANK, foresee, type Order } from "./order";
import "./forget.css";

export function ForgetView() {
  const { node = "" } = useParams();
  const [lineage, datasets] = [useLineage(), useDatasets()];
  const graph = useMemo(() => lineage.data && graphOf(lineage.data), [lineage.data]);
  return (
    <Page
      title="Forget"
      lead="Take a person or a source out of the data, and out of every model."
      fills
    >
      <Loaded query={datasets}>
        {(all) =>
          all.length ? (
            <Loaded query={{ ...lineage, data: graph }}>
              {(graph) => (
                <Desk
                  key={graph.nodes.get(node)?.id}
                  graph={graph}
                  datasets={all.map(({ name }) => name)}
                  node={node}
                />
              )}
            </Loaded>
          ) : (
            <Empty Icon={Eraser} title="There is nobody to forget yet">
              Once a trainer has added data with a subject column, look a person up here. You will
              see all that holds their data before anything is destroyed.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function firstOrder(graph: Graph, datasets: string[], id: string): Order {
  const node = graph.nodes.get(id);
  if (node?.kind === "source")
    return { ...BLANK, way: "source", dataset: node.dataset, source: node.name };
  return { ...BLANK, dataset: datasets.length === 1 ? (datasets[0] as string) : "" };
}

function Desk({ graph, datasets, node }: { graph: Graph; datasets: string[]; node: string }) {
  const look = useMutation({
    mutationFn: foresee,
    onSuccess: () => cache.invalidateQueries({ queryKey: ["lineage"] }),
  });
  // Any edit drops the dry run, so what is confirmed is always what was shown.
  const order = useDraft(firstOrder(graph, datasets, node), look.reset);
  const { dataset } = order.draft;
  const [shown, emphasis] = useMemo(() => {
    const marks = look.data ? marksOf(graph, look.data) : {};
    const reached = new Set([...(marks.lit ?? [])].map((id) => graph.nodes.get(id)?.dataset));
    const isInScope = (name: string) =>
      reached.size ? reached.has(name) : ["", name].includes(dataset);
    const part = partOf(
      graph,
      (one) => marks.lit?.has(one.id) || (!one.revoked && isInScope(one.dataset)),
    );
    return [part, marks];
  }, [graph, dataset, look.data]);
  return (
    <div className="workbench panel-first">
      <aside className="card stack" aria-label="The request">
        <OrderForm
          {...{ order, graph, datasets }}
          isBusy={look.isPending}
          isShown={look.isSuccess}
          onSubmit={() => look.mutate(order.draft)}
        />
        <Problem of={look.error} />
        {look.data && <DryRun {...look.data} />}
      </aside>
      <Canvas
        graph={shown}
        emphasis={emphasis}
        legend={
          <Legend
            of={{
              kept: "A stage that stays",
              doomed: "One that saw the data, and will be destroyed",
              waiting: Boolean(look.data?.plan.sites?.length) && "Up to the sites’ answers",
            }}
          />
        }
      />
    </div>
  );
}
