const WHOLE = new Intl.NumberFormat("en");
const FIGURE = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });
const MOMENT = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
const RELATIVE = new Intl.RelativeTimeFormat("en");
const NATURAL = new Intl.Collator("en", { numeric: true });
const SPANS = { day: 86_400, hour: 3_600, minute: 60 } as const;

export const NONE = "–";

export const whole = (value: number) => WHOLE.format(value);
export const figure = (value?: number | null) => (value == null ? NONE : FIGURE.format(value));
export const fixed = (value?: number | null, places = 4) => value?.toFixed(places) ?? NONE;
export const percent = (share: number) => `${(100 * share).toFixed(1)}%`;
export const day = (at?: string | null) => (at ? DAY.format(new Date(at)) : NONE);
export const moment = (at?: string | null) => (at ? MOMENT.format(new Date(at)) : NONE);
export const words = (name: string) => name.replaceAll("_", " ");
export const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** So that shard 2 comes before shard 10. */
export const naturally = NATURAL.compare;

export function count(number: number, noun: string) {
  return `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function some(names: string[], most = 8) {
  const rest = names.length > most ? ` and ${whole(names.length - most)} more` : "";
  return names.slice(0, most).join(", ") + rest;
}

export function duration(seconds: number) {
  if (seconds < 0.9995)
    return `${seconds < 0.001 && seconds ? "< 1" : Math.round(seconds * 1000)} ms`;
  if (seconds < 90) return `${seconds.toFixed(1)} s`;
  return seconds < 5_400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3_600).toFixed(1)} h`;
}

export function fromNow(at: string) {
  const seconds = (Date.parse(at) - Date.now()) / 1000;
  for (const [unit, span] of Object.entries(SPANS)) {
    if (Math.abs(seconds) >= span) {
      return RELATIVE.format(Math.round(seconds / span), unit as keyof typeof SPANS);
    }
  }
  return "just now";
}

export function signed(value: number, places = 4) {
  const size = Math.abs(value).toFixed(places);
  return Number(size) ? `${value < 0 ? "−" : "+"}${size}` : size;
}

export function setting(value: unknown) {
  if (value == null) return NONE;
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

const FIRST_COHORT = 1_000_000_000;

/** As the lineage names it. */
export function shardName({ label, shard }: { label: string; shard: number }) {
  return shard >= FIRST_COHORT ? `${label}/cohort-${shard - FIRST_COHORT}` : `${label}/${shard}`;
}
