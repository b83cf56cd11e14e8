/** What the tabs of a model share. */
import type { Shape } from "@/api/types";

export type TabProps = {
  model: Shape<"Model">;
  versions: Shape<"Version">[];
  version: Shape<"VersionDetail">;
};

export function versionOptions(versions: Shape<"Version">[]) {
  return versions.map(({ version, status, aliases }) => {
    const aside = status === "ready" ? aliases.map((alias) => `@${alias}`).join(" ") : status;
    return [String(version), `Version ${version}${aside && ` · ${aside}`}`] as const;
  });
}

/** The version that it succeeded, or else the one before it. */
export function baseOf({ version, versions }: Omit<TabProps, "model">) {
  return version.predecessor ?? versions.find((one) => one.version < version.version)?.version;
}
