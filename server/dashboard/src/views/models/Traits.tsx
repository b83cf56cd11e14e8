import type { Shape } from "@/api/types";
import { figure } from "@/format";
import { Badge } from "@/ui/Badge";

export function Traits({ model: { recipe, closed } }: { model: Shape<"Model"> }) {
  return (
    <>
      {recipe.teaching && <Badge tone="info">student</Badge>}
      {recipe.epsilon && <Badge tone="info">private, ε {figure(recipe.epsilon)}</Badge>}
      {closed && <Badge tone="warn">closed</Badge>}
    </>
  );
}
