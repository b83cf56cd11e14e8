import Papa from "papaparse";

const DELIMITED = /\.(csv|tsv)$/i;
const ENOUGH = 1 << 16;

/** The names in a delimited file's first line. Only a suggestion: the server does the reading. */
export async function headerOf(file?: File) {
  if (!file || !DELIMITED.test(file.name)) return [];
  const start = await file
    .slice(0, ENOUGH)
    .text()
    .catch(() => "");
  const names = Papa.parse<string[]>(start, { preview: 5, skipEmptyLines: true }).data[0] ?? [];
  const isLegible = !names.some((name) => name.includes("\ufffd") || name.includes("\0"));
  return isLegible ? [...new Set(names.map((name) => name.trim()).filter(Boolean))] : [];
}
