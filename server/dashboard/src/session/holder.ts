import { createContext, use } from "react";
import type { Role, Shape } from "@/api/types";

export const HolderContext = createContext<Shape<"Holder"> | null>(null);

export const useHolder = () => use(HolderContext) as Shape<"Holder">;

export function hasRole(holder: Shape<"Holder">, roles: readonly Role[]) {
  return holder.role === "admin" || roles.includes(holder.role);
}

/** Only for what is shown. The server decides what is done. */
export const useRole = (...roles: Role[]) => hasRole(useHolder(), roles);
