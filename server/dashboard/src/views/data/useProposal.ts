import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { api, body, upload } from "@/api/client";
import type { Shape } from "@/api/types";

const PAUSE = 350;

export type Addition = { dataset: string; files: File[]; options: Shape<"AddOptions"> };

export function add({ dataset, files, options }: Addition, signal?: AbortSignal) {
  return body(
    api.POST("/v1/datasets/{dataset}/sources", {
      params: { path: { dataset } },
      signal,
      ...upload(files, options),
    }),
  );
}

/** A dry run of the upload, once typing has paused. */
export function useProposal(addition: Addition, enabled: boolean) {
  const { dataset, files, options } = addition;
  return useQuery({
    queryKey: [
      "proposal",
      dataset,
      options,
      files.map((file) => [file.name, file.size, file.lastModified]),
    ],
    async queryFn({ signal }) {
      await new Promise((resolve) => setTimeout(resolve, PAUSE));
      signal.throwIfAborted();
      return add({ ...addition, options: { ...options, dry_run: true } }, signal);
    },
    placeholderData: keepPreviousData,
    staleTime: Infinity, // each look sends the files again
    enabled,
  });
}
