import type { LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

type Props = {
  Icon: LucideIcon;
  title: string;
  /** The next step, as a control and as a command. */
  action?: ReactNode;
  command?: string;
  children: ReactNode;
};

export function Empty({ Icon, title, action, command, children }: Props) {
  return (
    <div className="empty">
      <Icon />
      <h2>{title}</h2>
      <p className="muted">{children}</p>
      {action}
      {command && <pre>{command}</pre>}
    </div>
  );
}
