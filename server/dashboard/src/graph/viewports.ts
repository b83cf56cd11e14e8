import type { Viewport } from "@xyflow/react";
import type { Frame } from "./layout";

type Size = { width: number; height: number };

const PADDING = 20;
/** Names must stay legible, so what does not fit at this zoom is left to panning. */
const LEGIBLE = 0.85;
/** To show every column, it is worth going as far as this. */
const LEAST = 0.6;

export function framing(content: Size, screen: Size, isWhole = false): Viewport {
  const fits = (side: keyof Size) => (screen[side] - 2 * PADDING) / content[side];
  const whole = Math.min(fits("width"), fits("height"), 1.1);
  const least = fits("width") < LEAST ? LEGIBLE : Math.min(LEGIBLE, fits("width"));
  const zoom = isWhole ? whole : Math.max(whole, least);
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
