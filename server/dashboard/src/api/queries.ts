/** The reads that several views share. */
import { useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { api, body, everyPage, type Page, type Paging } from "./client";
import type { Shape } from "./types";

/** Milliseconds between looks: at work under way, and at what others may change. */
export const LIVE = 400;
export const CALM = 4_000;

export type Ref = { model: string; version: string };

export const refOf = (one: { model: string; version: number }): Ref => ({
  model: one.model,
  version: String(one.version),
});

export const isUnderWay = (job: Shape<"Job">) => ["queued", "running"].includes(job.status);

export const isWithheld = (version: Shape<"VersionDetail">) =>
  version.stages.some(({ state }) => state === "withheld");

export const LINEAGE = {
  queryKey: ["lineage"],
  queryFn: () => body(api.GET("/v1/lineage")),
  structuralSharing: false, // comparing every edge takes longer than drawing anew
};

export const useLineage = () => useQuery(LINEAGE);

export function useDatasets() {
  return useQuery({
    queryKey: ["datasets"],
    queryFn: () => everyPage((query) => api.GET("/v1/datasets", { params: { query } })),
  });
}

export function useSources(dataset: string) {
  return useQuery({
    queryKey: ["sources", dataset],
    queryFn: () =>
      everyPage((query) =>
        api.GET("/v1/datasets/{dataset}/sources", { params: { path: { dataset }, query } }),
      ),
  });
}

export function useModels() {
  return useQuery({
    queryKey: ["models"],
    queryFn: () => everyPage((query) => api.GET("/v1/models", { params: { query } })),
  });
}

export function useVersion(path: Ref, enabled = true) {
  return useQuery({
    queryKey: ["version", path],
    queryFn: () => body(api.GET("/v1/models/{model}/versions/{version}", { params: { path } })),
    enabled,
    refetchInterval: ({ state }) => (state.data && isWithheld(state.data) ? CALM : false),
  });
}

export function useJob(job_id: number) {
  return useQuery({
    queryKey: ["job", job_id],
    queryFn: () => body(api.GET("/v1/jobs/{job_id}", { params: { path: { job_id } } })),
    refetchInterval: ({ state }) => {
      if (!state.data || !isUnderWay(state.data)) return false;
      return state.data.waiting_for?.length ? CALM : LIVE;
    },
  });
}

export function useJobStages(job: Shape<"Job">) {
  const path = { job_id: job.id };
  return useQuery({
    queryKey: ["job stages", job.id],
    queryFn: () =>
      everyPage((query) => api.GET("/v1/jobs/{job_id}/stages", { params: { path, query } })),
    refetchInterval: ({ state }) =>
      isUnderWay(job) && state.data?.length !== job.stages_done ? LIVE : false,
  });
}

/** A long list, of which more is fetched on request. */
export function usePages<Item>(
  key: unknown[],
  page: (query: Paging) => Promise<{ data?: Page<Item> }>,
) {
  return useInfiniteQuery({
    queryKey: key,
    queryFn: ({ pageParam }) => body(page({ limit: 50, cursor: pageParam })),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (last) => last.next_cursor ?? undefined,
    select: ({ pages }) => pages.flatMap((one) => one.items),
    refetchInterval: CALM,
  });
}
