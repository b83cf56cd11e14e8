import type { Shape } from "@/api/types";
import { fixed, NONE, percent } from "@/format";

/** The first that a version has is its headline. */
export const METRICS = {
  accuracy: "Accuracy",
  auroc: "AUROC",
  log_loss: "Log loss",
  rmse: "RMSE",
  r2: "R²",
  perplexity: "Perplexity",
  bits_per_character: "Bits per character",
} as const;
export type Metric = keyof typeof METRICS;

export function metricsIn(scores: (Shape<"Scores"> | null | undefined)[]) {
  return (Object.keys(METRICS) as Metric[]).filter((name) =>
    scores.some((one) => one?.[name] != null),
  );
}

export function score(metric: Metric, value?: number | null) {
  if (value == null) return NONE;
  return metric === "accuracy" ? percent(value) : fixed(value);
}
