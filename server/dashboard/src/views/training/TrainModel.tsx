import { Play } from "lucide-react";
import { Link } from "wouter";
import { useRole } from "@/session/holder";
import { to } from "@/shell/links";

export function TrainModel({ dataset }: { dataset?: string }) {
  if (!useRole("trainer")) return null;
  return (
    <Link className="button primary" href={to.train(dataset)}>
      <Play />
      Train a model
    </Link>
  );
}
