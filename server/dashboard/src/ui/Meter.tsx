import type { Tone } from "./Badge";

type Props = { label: string; value: number; most: number; tone?: Tone; isProgress?: boolean };

export function Meter({ label, value, most, tone = "good", isProgress }: Props) {
  const Bar = isProgress ? "progress" : "meter";
  return <Bar className="bar" data-tone={tone} aria-label={label} value={value} max={most || 1} />;
}
