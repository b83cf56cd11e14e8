import { ChevronLeft } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";

type Props = {
  title: string;
  badges?: ReactNode;
  lead?: ReactNode;
  back?: [name: string, href: string];
  actions?: ReactNode;
  /** As tall and as wide as the window, for the graph. */
  fills?: boolean;
  children: ReactNode;
};

export function Page({ title, badges, lead, back, actions, fills, children }: Props) {
  return (
    <div className={fills ? "page fills" : "page"}>
      <title>{`${title} · APPLE`}</title>
      <div className="page-head">
        <div>
          {back && (
            <Link className="back" href={back[1]}>
              <ChevronLeft />
              {back[0]}
            </Link>
          )}
          <div className="row">
            <h1>{title}</h1>
            {badges}
          </div>
          {lead && <p className="muted">{lead}</p>}
        </div>
        {actions && <div className="page-actions row">{actions}</div>}
      </div>
      {children}
    </div>
  );
}
