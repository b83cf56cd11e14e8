import { Upload } from "lucide-react";
import { Link } from "wouter";
import { to } from "@/links";
import { useRole } from "@/session/holder";

export function AddData({ dataset, isMinor }: { dataset?: string; isMinor?: boolean }) {
  if (!useRole("trainer")) return null;
  return (
    <Link className={isMinor ? "button" : "button primary"} href={to.upload(dataset)}>
      <Upload />
      Add data
    </Link>
  );
}
