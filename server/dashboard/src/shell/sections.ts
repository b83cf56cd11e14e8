import {
  Activity,
  Boxes,
  Building2,
  Database,
  Eraser,
  Inbox,
  type LucideIcon,
  Scale,
  ScrollText,
  ShieldCheck,
  Waypoints,
} from "lucide-react";
import type { FunctionComponent } from "react";
import type { Role } from "@/api/types";
import { DatasetsView } from "@/views/data/DatasetsView";
import { DatasetView } from "@/views/data/DatasetView";
import { UploadView } from "@/views/data/UploadView";
import { ForgetView } from "@/views/forget/ForgetView";
import { ImpactView } from "@/views/impact/ImpactView";
import { LineageView } from "@/views/lineage/LineageView";
import { LogView } from "@/views/log/LogView";
import { ModelsView } from "@/views/models/ModelsView";
import { ModelView } from "@/views/models/ModelView";
import { PrivacyView } from "@/views/privacy/PrivacyView";
import { ReceiptView } from "@/views/requests/ReceiptView";
import { RequestsView } from "@/views/requests/RequestsView";
import { RequestView } from "@/views/requests/RequestView";
import { SitesView } from "@/views/sites/SitesView";
import { JobsView } from "@/views/training/JobsView";
import { JobView } from "@/views/training/JobView";
import { TrainView } from "@/views/training/TrainView";

export type View = { path: string; View: FunctionComponent; roles?: Role[] };
/** Its link leads to its first view, and shows for the roles that may open that. */
export type Section = { name: string; Icon: LucideIcon; views: [View, ...View[]] };

export const SECTIONS: Record<string, Section[]> = {
  Registry: [
    { name: "Lineage", Icon: Waypoints, views: [{ path: "/lineage/:node?", View: LineageView }] },
    {
      name: "Models",
      Icon: Boxes,
      views: [
        { path: "/models", View: ModelsView },
        { path: "/models/:model/:version?/:tab?", View: ModelView },
      ],
    },
    {
      name: "Data",
      Icon: Database,
      views: [
        { path: "/data", View: DatasetsView },
        { path: "/data/:dataset", View: DatasetView },
        { path: "/upload/:dataset?", View: UploadView, roles: ["trainer"] },
      ],
    },
    {
      name: "Training",
      Icon: Activity,
      views: [
        { path: "/jobs", View: JobsView },
        { path: "/jobs/:job", View: JobView },
        { path: "/train/:dataset?", View: TrainView, roles: ["trainer"] },
      ],
    },
    { name: "Sites", Icon: Building2, views: [{ path: "/sites", View: SitesView }] },
    {
      name: "Impact",
      Icon: Scale,
      views: [{ path: "/impact/:model?", View: ImpactView, roles: ["trainer", "eraser"] }],
    },
  ],
  Protection: [
    {
      name: "Forget",
      Icon: Eraser,
      views: [{ path: "/forget/:node?", View: ForgetView, roles: ["eraser"] }],
    },
    {
      name: "Requests",
      Icon: Inbox,
      views: [
        { path: "/requests", View: RequestsView },
        { path: "/requests/:erasure", View: RequestView },
        { path: "/requests/:erasure/receipt", View: ReceiptView, roles: ["eraser"] },
      ],
    },
    {
      name: "Privacy",
      Icon: ShieldCheck,
      views: [{ path: "/privacy/:model?", View: PrivacyView }],
    },
    {
      name: "Audit log",
      Icon: ScrollText,
      views: [{ path: "/log", View: LogView, roles: ["eraser"] }],
    },
  ],
};

export const rootOf = (path: string) => `/${path.split("/")[1]}`;
