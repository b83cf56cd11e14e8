/** Addresses hold numbers and the names of models and datasets: never a subject's or a source's. */
export const to = {
  node: (id: string) => `/lineage/${id}`,
  model: (model: string, version?: number | string, tab?: string) =>
    ["/models", model, version, tab].filter(Boolean).join("/"),
  dataset: (name: string) => `/data/${name}`,
  upload: (dataset = "") => `/upload/${dataset}`,
  train: (dataset = "") => `/train/${dataset}`,
  job: (id: number) => `/jobs/${id}`,
  forget: (node = "") => `/forget/${node}`,
  request: (id: number) => `/requests/${id}`,
  receipt: (id: number) => `/requests/${id}/receipt`,
};
