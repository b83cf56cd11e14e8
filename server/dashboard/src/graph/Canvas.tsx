import { Background, ReactFlow, ReactFlowProvider, useReactFlow } from "@xyflow/react";
import { Maximize, Minus, Plus } from "lucide-react";
import {
  type FocusEvent,
  type ReactNode,
  useEffect,
  useEffectEvent,
  useMemo,
  useState,
} from "react";
import { IconButton } from "@/ui/IconButton";
import { useSize } from "@/ui/useSize";
import { BoxNode, HeadingNode } from "./BoxNode";
import { flowEdges, flowNodes } from "./elements";
import { CanvasContext, type Emphasis } from "./emphasis";
import type { Graph } from "./graph";
import { boxesOf, type Family, familiesOf } from "./groups";
import { bundlesOf, layOut } from "./layout";
import { framing, showing } from "./viewports";
import "@xyflow/react/base.css";
import "./graph.css";

const NODE_TYPES = { box: BoxNode, heading: HeadingNode };
const MIN_ZOOM = 0.02;

type Props = {
  graph: Graph;
  families?: Family[];
  emphasis: Emphasis;
  onSelect?: (id?: string) => void;
  legend?: ReactNode;
  /** On a page that scrolls, the wheel stays the page's. */
  isEmbedded?: boolean;
};

export function Canvas(props: Props) {
  return (
    <ReactFlowProvider>
      <Drawing {...props} />
    </ReactFlowProvider>
  );
}

function Drawing({ graph, families: given, emphasis, onSelect, legend, isEmbedded }: Props) {
  const flow = useReactFlow();
  const [screenRef, screen] = useSize();
  const [toggled, setToggled] = useState(new Set<string>());
  const [isFramed, setFramed] = useState(false);
  const families = useMemo(() => given ?? familiesOf(graph), [given, graph]);
  const { layout, nodes, edges } = useMemo(() => {
    const boxes = boxesOf(families, toggled, emphasis.lit);
    const layout = layOut(boxes);
    const bundles = bundlesOf(graph, boxes, emphasis.lit);
    return { layout, nodes: flowNodes(layout), edges: flowEdges(bundles, layout, emphasis) };
  }, [graph, families, toggled, emphasis]);

  function bringIntoSight(id?: string, view = flow.getViewport()) {
    const box = layout.boxes.find((one) => one.id === id);
    flow.setViewport(box ? showing(box, view, screen) : view);
  }
  const reframe = useEffectEvent(() => {
    const firstLit = layout.boxes.find((box) =>
      box.members.some(({ id }) => emphasis.lit?.has(id)),
    );
    bringIntoSight(emphasis.selected ?? firstLit?.id, framing(layout, screen));
    setFramed(true);
  });
  const follow = useEffectEvent(bringIntoSight);
  // A refetch that changes no node must leave the view where the user has put it.
  const outline = `${[...graph.nodes.keys()]} ${screen.width} ${screen.height} ${onSelect ? "" : emphasis.lit?.size}`;
  const isReady = flow.viewportInitialized && screen.width > 0;
  useEffect(() => {
    if (isReady && outline) reframe();
  }, [isReady, outline]);
  useEffect(() => {
    if (isReady && emphasis.selected) follow(emphasis.selected);
  }, [isReady, emphasis.selected]);

  function onToggle(id: string) {
    const next = new Set(toggled);
    if (!next.delete(id)) next.add(id);
    setToggled(next);
    // The control that was pressed gives way to its opposite, which takes over the focus.
    requestAnimationFrame(() => {
      const opposite = `[data-id="${CSS.escape(id)}"] [aria-expanded]`;
      screenRef.current?.querySelector<HTMLElement>(opposite)?.focus({ preventScroll: true });
    });
  }
  function onFocus({ target }: FocusEvent) {
    if (target.matches(":focus-visible"))
      bringIntoSight(target.closest<HTMLElement>("[data-id]")?.dataset.id);
  }

  return (
    <section className="canvas" aria-label="The graph" aria-busy={!isFramed}>
      <div ref={screenRef} className="screen">
        <CanvasContext value={{ ...emphasis, onSelect, onToggle }}>
          <ReactFlow
            nodes={nodes}
            edges={edges}
            nodeTypes={NODE_TYPES}
            minZoom={MIN_ZOOM}
            nodesDraggable={false}
            nodesConnectable={false}
            nodesFocusable={false}
            edgesFocusable={false}
            elementsSelectable={false}
            disableKeyboardA11y
            panActivationKeyCode={null}
            zoomOnDoubleClick={false}
            panOnScroll={!isEmbedded}
            zoomOnScroll={false}
            preventScrolling={!isEmbedded}
            onPaneClick={() => onSelect?.()}
            onFocus={onFocus}
            onKeyDown={({ key }) => key === "Escape" && onSelect?.()}
          >
            <Background gap={20} />
          </ReactFlow>
        </CanvasContext>
      </div>
      <div className="canvas-foot">
        {legend}
        <div className="row tight">
          <IconButton Icon={Minus} label="Zoom out" onClick={() => flow.zoomOut()} />
          <IconButton Icon={Plus} label="Zoom in" onClick={() => flow.zoomIn()} />
          <IconButton
            Icon={Maximize}
            label="Fit all"
            onClick={() => flow.setViewport(framing(layout, screen, true))}
          />
        </div>
      </div>
    </section>
  );
}
