/** What a column is used for, from a schema to the hints that would change it. */
import type { Shape } from "@/api/types";

export const USES = {
  number: "Feature: number",
  category: "Feature: category",
  date: "Feature: date",
  target: "Target",
  subject_column: "Subject’s id",
  id_column: "Record’s id",
  source_column: "Source",
  text_column: "Text",
  ignore: "Ignored",
} as const;
export type Use = keyof typeof USES;

/** Each is that of one column at most. */
const ROLES = ["target", "subject_column", "id_column", "source_column", "text_column"] as const;

export const isRole = (use: Use) => ROLES.some((role) => role === use);

export function usesIn(schema: Shape<"Schema">): [name: string, use: Use][] {
  return [
    ...ROLES.flatMap((role): [string, Use][] => (schema[role] ? [[schema[role], role]] : [])),
    ...(schema.columns ?? []).map(({ name, type }): [string, Use] => [name, type]),
    ...(schema.ignored ?? []).map((name): [string, Use] => [name, "ignore"]),
  ];
}

export type Choices = [name: string, use: Use][];

/** A column has one use, and a role one column. */
export function choose(choices: Choices, name: string, use: Use): Choices {
  const others = choices.filter((one) => one[0] !== name && !(isRole(use) && one[1] === use));
  return name ? [...others, [name, use]] : others;
}

export function hintsOf(choices: Choices): Shape<"AddOptions"> {
  const features = choices.filter(([, use]) => !isRole(use) && use !== "ignore");
  return {
    ...Object.fromEntries(
      choices.filter(([, use]) => isRole(use)).map(([name, use]) => [use, name]),
    ),
    ignore: choices.filter(([, use]) => use === "ignore").map(([name]) => name),
    types: Object.fromEntries(features) as Shape<"AddOptions">["types"],
  };
}
