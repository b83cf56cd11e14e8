// From the OpenAPI document on standard input to src/api/schema.d.ts.
import { writeFile } from "node:fs/promises";
import { text } from "node:stream/consumers";
import openapiTS, { astToString } from "openapi-typescript";

const document = JSON.parse(await text(process.stdin), (_, shape) => {
  // Bodies allow fields that they do not know, and that would let a misspelt one pass the check.
  if (shape?.properties) return { ...shape, additionalProperties: undefined };
  // openapi-fetch makes an array of each tuple, which would then not fit its own shape.
  if (shape?.prefixItems) return { type: "array", items: { anyOf: shape.prefixItems } };
  return shape;
});
const types = await openapiTS(document, { defaultNonNullable: false });
await writeFile(new URL("src/api/schema.d.ts", import.meta.url), astToString(types));
