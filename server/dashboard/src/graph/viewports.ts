import type { Viewport } from "@xyflow/react";
import type { Frame } from "./layout";

type Size = { width: number; height: number };

const PADDING = 24;
/** Below this, names cannot be read, so the rest is left to panning. */
const LEAST_ZOOM = 0.72;

export function framing(content: Size, screen: Size, leastZoom = LEAST_ZOOM): Viewport {
  const fits = (side: keyof Size) => (screen[side] - 2 * PADDING) / content[side];
  const zoom = Math.max(leastZoom, Math.min(fits("width"), fits("height"), 1.1));
  const start = (side: keyof Size) => Math.max(PADDING, (screen[side] - zoom * content[side]) / 2);
  return { x: Math.round(start("width")), y: Math.round(start("height")), zoom };
}

/** The same viewport if the frame is in sight, and else one with the frame in its middle. */
export function showing(frame: Frame, view: Viewport, screen: Size): Viewport {
  function shift(axis: "x" | "y", side: keyof Size) {
    const [start, length] = [view[axis] + view.zoom * frame[axis], view.zoom * frame[side]];
    const isInSight = start >= 0 && start + length <= screen[side];
    return isInSight ? view[axis] : view[axis] - start + (screen[side] - length) / 2;
  }
  return { x: shift("x", "width"), y: shift("y", "height"), zoom: view.zoom };
}
