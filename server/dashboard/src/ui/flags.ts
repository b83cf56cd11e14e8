/** The server words its remedies for the command line. Here, a flag is a field of a form. */
export const FIELDS = {
  arch: "Architecture",
  columns: "Names of the columns",
  dataset: "Dataset",
  "date-order": "Order of dates",
  decimal: "Decimal mark",
  delimiter: "Delimiter",
  encoding: "Encoding",
  epsilon: "Epsilon",
  evaluation: "For evaluation",
  "id-column": "Use: Record’s id",
  ignore: "Use: Ignored",
  kind: "Kind",
  label: "Security label",
  "map-class": "Renamed classes",
  missing: "Missing values",
  "place-by": "Place by",
  replace: "Correct known records",
  shards: "Shards",
  sheet: "Sheet",
  slices: "Slices",
  source: "Source",
  "source-column": "Use: Source",
  split: "Cut text into",
  "subject-column": "Column of the subject",
  target: "Column to predict",
  task: "Task",
  "text-column": "Column of the text",
  type: "Use",
};

/** A flag, unless it is within a command or within a value that is quoted. */
const FLAG = /`[^`]*`|"(?:[^"\\]|\\.)*"|(?<=^|[\s(])--([a-z]+(?:-[a-z]+)*)/g;

/** A flag that no form has a field for is said to be the command line's. */
export function inFormTerms(text: string) {
  const foreign = new Set<string>();
  const worded = text.replace(FLAG, (found, flag?: string) => {
    if (!flag) return found;
    if (Object.hasOwn(FIELDS, flag)) return `“${FIELDS[flag as keyof typeof FIELDS]}”`;
    foreign.add(`\`${found}\``);
    return `\`${found}\``;
  });
  return foreign.size ? `${worded} (${[...foreign].join(", ")}: on the command line)` : worded;
}
