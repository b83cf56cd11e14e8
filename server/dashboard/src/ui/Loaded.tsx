import type { ReactNode } from "react";
import { Notice } from "./Notice";

type Query<Data> = { data: Data | undefined; error: Error | null; refetch: () => unknown };
type Props<Data> = { query: Query<Data>; children: (data: Data) => ReactNode };

/** What is shown stays when a later look fails, below the reason. */
export function Loaded<Data>({ query: { data, error, refetch }, children }: Props<Data>) {
  return (
    <>
      {error && (
        <div className="failure">
          <Notice tone="bad">{error.message}</Notice>
          <button type="button" onClick={() => refetch()}>
            Try again
          </button>
        </div>
      )}
      {data !== undefined && children(data)}
      {data === undefined && !error && (
        <p className="loading muted" role="status" aria-busy>
          Loading…
        </p>
      )}
    </>
  );
}

type Pages = { hasNextPage: boolean; isFetchingNextPage: boolean; fetchNextPage: () => unknown };

export function Older({ of }: { of: Pages }) {
  if (!of.hasNextPage) return null;
  return (
    <button type="button" disabled={of.isFetchingNextPage} onClick={() => of.fetchNextPage()}>
      Show older ones
    </button>
  );
}
