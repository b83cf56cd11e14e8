import { Play } from "lucide-react";
import { Link } from "wouter";
import { to } from "@/links";
import { useRole } from "@/session/holder";

export function TrainModel({ dataset }: { dataset?: string }) {
  if (!useRole("trainer")) return null;
  return (
    <Link className="button primary" href={to.train(dataset)}>
      <Play />
      Train a model
    </Link>
  );
}
