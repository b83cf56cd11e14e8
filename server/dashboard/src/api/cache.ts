import { QueryClient, useMutation } from "@tanstack/react-query";
import { useEffect, useRef } from "react";
import { Refusal } from "./client";

export const cache = new QueryClient({
  defaultOptions: {
    queries: {
      retry: (failures, error) => !(error instanceof Refusal) && failures < 1,
      // What no view shows is dropped at once: a forget may since have taken it out.
      gcTime: 0,
      staleTime: 2_000,
      networkMode: "always", // a registry on this machine answers with the network down
    },
    mutations: { gcTime: 0, networkMode: "always" },
  },
});

/** A write. Whatever is on the screen is then fetched again. */
export function useWrite<Answer, Order = void>(
  write: (order: Order) => Promise<Answer>,
  then?: (answer: Answer) => void,
) {
  return useMutation({
    mutationFn: write,
    onSuccess(answer) {
      then?.(answer);
      // After the next render, which may have left the view that asked.
      setTimeout(() => cache.invalidateQueries());
    },
  });
}

/** Fetches all again when work that is being watched passes a milestone. */
export function useRefreshAt(milestone: string | undefined) {
  const last = useRef(milestone);
  useEffect(() => {
    if (last.current !== undefined && last.current !== milestone) cache.invalidateQueries();
    last.current = milestone;
  }, [milestone]);
}
