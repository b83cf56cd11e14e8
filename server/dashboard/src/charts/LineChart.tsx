import { scaleLinear, scaleLog } from "d3-scale";
import { figure } from "@/format";
import { useSize } from "@/ui/useSize";
import "./charts.css";

export type Point = [x: number, y: number];
export type Series = { name: string; points: Point[]; isReference?: boolean };
export type Axis = {
  name: string;
  domain?: [number, number];
  isLog?: boolean;
  isWhole?: boolean;
  format?: (value: number) => string;
};

const MARGIN = { top: 10, right: 18, bottom: 40, left: 62 };
const COLOURS = ["good", "info", "warn-fill", "other", "bad-fill", "ink-soft"];
const MOST_DOTS = 120;

type Props = { label: string; series: Series[]; x: Axis; y: Axis; height?: number };

export function LineChart({ label, series, x, y, height = 240 }: Props) {
  const [frame, { width }] = useSize();
  const points = series.flatMap((one) => one.points);
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const across = scaleOf(
    x,
    points.map(([at]) => at),
    [MARGIN.left, right],
  );
  const up = scaleOf(
    y,
    points.map(([, at]) => at),
    [bottom, MARGIN.top],
  );
  // Too many to tell apart are drawn alike, and the eye reads their spread.
  const isCrowd = series.length > COLOURS.length;
  const colour = (one: Series, at: number) =>
    `var(--${one.isReference ? "line-strong" : COLOURS[isCrowd ? 0 : at]})`;
  return (
    <div ref={frame} className="chart" data-crowd={isCrowd}>
      <svg width="100%" height={height} role="img" aria-label={label}>
        {width > 0 && (
          <>
            {up.ticks.map((tick) => (
              <g key={tick} transform={`translate(0 ${up.place(tick)})`}>
                <line x1={MARGIN.left} x2={right} />
                <text x={MARGIN.left - 8} dy="0.33em" textAnchor="end">
                  {up.format(tick)}
                </text>
              </g>
            ))}
            {across.ticks.map((tick) => (
              <text key={tick} x={across.place(tick)} y={bottom + 17} textAnchor="middle">
                {across.format(tick)}
              </text>
            ))}
            <text x={(MARGIN.left + right) / 2} y={height - 4} textAnchor="middle">
              {x.name}
            </text>
            <text transform={`translate(11 ${bottom / 2}) rotate(-90)`} textAnchor="middle">
              {y.name}
            </text>
            {series.map((one, at) => (
              <g key={one.name} className="series" color={colour(one, at)}>
                <polyline
                  points={one.points.map(([a, b]) => `${across.place(a)},${up.place(b)}`).join(" ")}
                  strokeDasharray={one.isReference ? "4 4" : undefined}
                />
                {!x.isLog &&
                  (points.length <= MOST_DOTS || one.points.length === 1) &&
                  one.points.map(([a, b]) => (
                    <circle key={`${a} ${b}`} cx={across.place(a)} cy={up.place(b)} r={3.5}>
                      <title>{`${one.name}: ${up.format(b)} at ${x.name.toLowerCase()} ${a}`}</title>
                    </circle>
                  ))}
              </g>
            ))}
          </>
        )}
      </svg>
      {series.length > 1 && !isCrowd && (
        <ul className="legend">
          {series.map((one, at) => (
            <li key={one.name}>
              <span className="stroke" style={{ background: colour(one, at) }} />
              {one.name}
            </li>
          ))}
        </ul>
      )}
    </div>
  );
}

function scaleOf(axis: Axis, values: number[], range: [number, number]) {
  const format = axis.format ?? figure;
  if (axis.isLog) {
    const place = scaleLog(axis.domain ?? extent(values), range).clamp(true);
    return {
      place,
      format,
      ticks: place.ticks().filter((tick) => /^1e/.test(tick.toExponential())),
    };
  }
  const [low, high] = axis.domain ?? extent(values);
  const room = axis.isWhole ? 0.3 : low === high ? Math.abs(low) / 20 || 1 : 0;
  const place = scaleLinear([low - room, high + room], range);
  if (!axis.isWhole) place.nice(4);
  const ticks = axis.isWhole ? place.ticks(8).filter(Number.isInteger) : place.ticks(4);
  return { place, format, ticks };
}

function extent(values: number[]): [number, number] {
  return [
    values.reduce((a, b) => Math.min(a, b), Infinity),
    values.reduce((a, b) => Math.max(a, b), -Infinity),
  ];
}
