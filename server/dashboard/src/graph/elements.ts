/** A layout in the terms of React Flow. */
import { type Edge, type Node, Position } from "@xyflow/react";
import type { Emphasis } from "./emphasis";
import type { Bundle, Frame, Layout } from "./layout";

const placed = ({ x, y, width, height }: Frame) => ({ position: { x, y }, width, height });

export function flowNodes({ boxes, headings }: Layout): Node[] {
  return [
    ...headings.map((one) => ({ id: one.id, type: "heading", data: one, ...placed(one) })),
    ...boxes.map((box) => ({
      id: box.id,
      type: "box",
      data: box,
      ...placed(box),
      // Told here, so that the edges need not wait for the boxes to be measured.
      handles: [
        { type: "target" as const, position: Position.Left, x: 0, y: box.height / 2 },
        { type: "source" as const, position: Position.Right, x: box.width, y: box.height / 2 },
      ],
    })),
  ];
}

/** As wide as their share of the records, and thinner where there are many. The lit lie on top. */
export function flowEdges(
  bundles: Bundle[],
  layout: Layout,
  { lit, tone, amber }: Emphasis,
): Edge[] {
  const most = bundles.reduce((so, { records }) => Math.max(so, records), 1);
  const widest = bundles.length > 60 ? 1.5 : 3.5;
  const holding = (keeps: (node: { id: string; revoked?: boolean }) => unknown) =>
    new Set(layout.boxes.filter((box) => box.members.every(keeps)).map((box) => box.id));
  const [revoked, warned] = [
    holding((node) => node.revoked),
    holding((node) => amber?.has(node.id)),
  ];
  const columns = new Map(layout.boxes.map((box) => [box.id, box.first.column]));
  const leaps = (start: string, end: string) =>
    (columns.get(end) ?? 0) - (columns.get(start) ?? 0) > 1;
  return bundles
    .toSorted((a, b) => Number(a.isLit) - Number(b.isLit))
    .map(({ start, end, records, isLit }) => ({
      id: `${start} ${end}`,
      source: start,
      target: end,
      className: [
        isLit ? (warned.has(end) ? "warn" : tone) : lit && "dimmed",
        revoked.has(end) && "revoked",
      ]
        .filter(Boolean)
        .join(" "),
      style: { strokeWidth: 0.75 + (widest - 0.75) * Math.sqrt(records / most) },
      interactionWidth: 0,
      // From a pool to its student. A curve would seem to start at whatever it passes behind.
      ...(leaps(start, end) && {
        type: "smoothstep",
        pathOptions: { stepPosition: 1, borderRadius: 14 },
      }),
      domAttributes: { "aria-hidden": true },
    }));
}
