import type { LucideIcon } from "lucide-react";
import type { ComponentProps } from "react";

type Props = { Icon: LucideIcon; label: string } & ComponentProps<"button">;

export function IconButton({ Icon, label, ...rest }: Props) {
  return (
    <button type="button" className="icon" aria-label={label} title={label} {...rest}>
      <Icon />
    </button>
  );
}
