/**
 * A band for each dataset, and in it a lane for each model. A kind fixes the column and a name
 * the row, so a box can be found by eye, and opening a group never shuffles the others.
 */
import { naturally } from "@/format";
import { type Graph, HEADINGS } from "./graph";
import type { Box } from "./groups";

export type Frame = { x: number; y: number; width: number; height: number };
export type Heading = Frame & { id: string; text: string };
export type Layout = { boxes: (Box & Frame)[]; headings: Heading[]; width: number; height: number };

const WIDTH = 184;
const PITCH = WIDTH + 52;
const HEIGHT = 52;
const CAPTION = 26;
const INDENT = 10;
const GAP = { box: 8, lane: 24, band: 40 };

const heightOf = (box: Box) => (box.members.length ? HEIGHT : CAPTION);
const pile = (boxes: Box[]) => boxes.reduce((sum, box) => sum + heightOf(box) + GAP.box, -GAP.box);
const columnsOf = (boxes: Box[]) => [...Map.groupBy(boxes, (box) => box.first.column).values()];

export function layOut(boxes: Box[]): Layout {
  const layout: Layout = { boxes: [], headings: [], width: 0, height: -GAP.band };

  function stack(column: Box[], top: number, room: number) {
    let y = top + (room - pile(column)) / 2;
    for (const box of column) {
      const indent = INDENT * Math.max(0, box.depth - 1);
      const [x, height] = [box.first.column * PITCH + indent, heightOf(box)];
      layout.boxes.push({ ...box, x, y, width: WIDTH - indent, height });
      layout.width = Math.max(layout.width, box.first.column * PITCH + WIDTH);
      y += height + GAP.box;
    }
  }

  const bands = [...Map.groupBy(boxes, (box) => box.first.dataset)];
  for (const [dataset, band] of bands.sort(([a], [b]) => naturally(a, b))) {
    const y = layout.height + GAP.band;
    for (const column of new Set(band.map((box) => box.first.column))) {
      const text =
        column || bands.length === 1 ? (HEADINGS[column] ?? "") : `Sources of ${dataset}`;
      layout.headings.push({
        id: `${dataset} ${column}`,
        text,
        x: column * PITCH,
        y,
        width: WIDTH,
        height: CAPTION,
      });
    }
    const sources = band.filter((box) => box.first.column === 0);
    const built = band.filter((box) => box.first.column > 0);
    const lanes = [...Map.groupBy(built, (box) => box.first.lane).values()].map((lane) => {
      const columns = columnsOf(lane);
      return { columns, height: Math.max(...columns.map(pile)) };
    });
    const together = lanes.reduce((sum, lane) => sum + lane.height + GAP.lane, -GAP.lane);
    const room = Math.max(pile(sources), together);
    stack(sources, y + CAPTION, room);
    let top = y + CAPTION + (room - together) / 2;
    for (const { columns, height } of lanes) {
      for (const column of columns) stack(column, top, height);
      top += height + GAP.lane;
    }
    layout.height = y + CAPTION + room;
  }
  return layout;
}

export type Bundle = { start: string; end: string; records: number; isLit: boolean };

/** One for all the edges between two boxes. */
export function bundlesOf(graph: Graph, boxes: Box[], lit?: Set<string>): Bundle[] {
  const boxOf = new Map(boxes.flatMap((box) => box.members.map(({ id }) => [id, box.id] as const)));
  return boxes.flatMap((box) => {
    const bundles = new Map<string, Bundle>();
    for (const { id } of box.members) {
      const isLit = lit?.has(id) ?? false;
      for (const edge of graph.from.get(id) ?? []) {
        const end = boxOf.get(edge.end) as string;
        const bundle = bundles.get(end) ?? { start: box.id, end, records: 0, isLit: false };
        bundle.records += edge.records;
        bundle.isLit ||= isLit && (lit?.has(edge.end) ?? false);
        bundles.set(end, bundle);
      }
    }
    return [...bundles.values()];
  });
}
