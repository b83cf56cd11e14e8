import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { api, body } from "@/api/client";
import { useToken } from "@/api/token";
import { HolderContext } from "./holder";
import { Login } from "./Login";

/** Its children are drawn once the server has said who the token is. */
export function Gate({ children }: { children: ReactNode }) {
  const { token, refusal } = useToken();
  const holder = useQuery({
    queryKey: ["holder", token],
    queryFn: () => body(api.GET("/v1/tokens/self")),
    enabled: token !== null,
  });
  if (holder.data) return <HolderContext value={holder.data}>{children}</HolderContext>;
  if (token && holder.isPending) return null;
  return <Login refusal={refusal ?? holder.error?.message} />;
}
