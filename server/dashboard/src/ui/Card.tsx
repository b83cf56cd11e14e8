import type { ReactNode } from "react";

type Props = { title?: string; lead?: ReactNode; actions?: ReactNode; children: ReactNode };

export function Card({ title, lead, actions, children }: Props) {
  return (
    <section className="card stack">
      {title && (
        <div className="row apart">
          <div>
            <h2>{title}</h2>
            {lead && <p className="muted small">{lead}</p>}
          </div>
          {actions}
        </div>
      )}
      {children}
    </section>
  );
}
