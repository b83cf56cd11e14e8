import type { components } from "./schema";

/** The server's own shapes, by their names in `apple.api`. */
export type Shape<Name extends keyof components["schemas"]> = components["schemas"][Name];
export type Role = Shape<"Holder">["role"];
