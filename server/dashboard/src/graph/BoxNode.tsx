import { type Node as FlowNode, Handle, type NodeProps, Position } from "@xyflow/react";
import {
  Building2,
  ChevronDown,
  ChevronRight,
  Box as Cube,
  FileOutput,
  FileText,
  GraduationCap,
  Layers,
  Lock,
  Network,
} from "lucide-react";
import { type ReactNode, use } from "react";
import { count, whole } from "@/format";
import { Badge, isGuarded, SecurityLabel } from "@/ui/Badge";
import { Cell } from "@/ui/Cell";
import { CanvasContext } from "./emphasis";
import { type Node, nounOf } from "./graph";
import type { Box, Group } from "./groups";
import "./box.css";

const ICONS = {
  source: FileText,
  site: Building2,
  shard: Layers,
  cohort: Network,
  version: Cube,
  student: GraduationCap,
  export: FileOutput,
};

export function KindIcon({ of }: { of: Node }) {
  const Icon = ICONS[nounOf(of)];
  return <Icon />;
}

export function BoxNode({ data: box }: NodeProps<FlowNode<Box>>) {
  const { lit, tone, amber, selected, onSelect, onToggle } = use(CanvasContext);
  const { id, group, members, first } = box;
  if (group && !members.length) {
    return (
      <button type="button" className="caption" aria-expanded onClick={() => onToggle(id)}>
        <ChevronDown />
        <span className="clipped">{group.name}</span>
      </button>
    );
  }
  const own = members.filter((node) => lit?.has(node.id));
  const isAmber = own.every((node) => amber?.has(node.id));
  const name = group?.name ?? first.name;
  const face = (
    <>
      <span className="line">
        <KindIcon of={first} />
        <span className="unseen">{nounOf(first)}</span>
        <bdi className="name clipped" title={name}>
          {name}
        </bdi>
        {!group && first.kind === "shard" && first.newest > 0 && (
          <span className="aside">of v{first.newest}</span>
        )}
        {members.some(({ label }) => label && isGuarded(label)) &&
          (first.kind !== "source" || group) && (
            <Lock className="guarded" aria-label="has a guarded label" />
          )}
      </span>
      <span className="line detail">
        {group ? <GroupDetail group={group} box={box} lit={own.length} /> : <Detail node={first} />}
      </span>
    </>
  );
  return (
    <div
      className="box"
      data-tone={own.length ? (isAmber ? "warn" : tone) : undefined}
      data-dimmed={lit !== undefined && !own.length}
      data-revoked={members.every((node) => node.revoked)}
      data-group={group !== undefined}
    >
      <Handle type="target" position={Position.Left} isConnectable={false} />
      {onSelect ? (
        <button
          type="button"
          className="face"
          aria-pressed={id === selected}
          onClick={() => onSelect(id === selected ? undefined : id)}
        >
          {face}
        </button>
      ) : (
        <div className="face">{face}</div>
      )}
      {group && (
        <button
          type="button"
          className="opener"
          aria-label={`Expand ${name}`}
          aria-expanded={false}
          onClick={() => onToggle(id)}
        >
          <ChevronRight />
        </button>
      )}
      <Handle type="source" position={Position.Right} isConnectable={false} />
    </div>
  );
}

function GroupDetail({ group, box, lit }: { group: Group; box: Box; lit: number }) {
  const { members, first, depth } = box;
  const revoked = members.filter((node) => node.revoked).length;
  let told = depth ? count(members.length, group.noun) : `of ${first.lane || first.dataset}`;
  if (lit) told = `${whole(lit)} of ${count(members.length, group.noun)}`;
  return (
    <>
      <span className="clipped">{told}</span>
      {revoked > 0 && !lit && <Badge tone="bad">{whole(revoked)} revoked</Badge>}
    </>
  );
}

function Detail({ node }: { node: Node }) {
  const { fates, remarks } = use(CanvasContext);
  const remark = remarks?.get(node.id);
  let aside: ReactNode = node.label && <SecurityLabel name={node.label} />;
  if (node.aliases?.length)
    aside = (
      <Badge tone="good">
        <span className="clipped">@{node.aliases.join(" @")}</span>
      </Badge>
    );
  if (node.revoked)
    aside = (
      <Badge tone={node.collected ? "plain" : "bad"}>
        {node.collected ? "collected" : "revoked"}
      </Badge>
    );
  if (node.kind === "shard") {
    aside = (
      <span className="strip">
        {node.revoked && <span className="unseen">revoked</span>}
        {node.stages?.map((stage, at) => (
          <Cell
            key={stage}
            fate={fates?.get(stage) ?? (at < (node.intact ?? 0) ? "kept" : "destroyed")}
          />
        ))}
      </span>
    );
  }
  return (
    <>
      <span className={remark ? "toned unbroken" : "unbroken"}>
        {remark ??
          (node.evaluation ? `${whole(node.records)} to evaluate` : count(node.records, "record"))}
      </span>
      {aside}
    </>
  );
}

export function HeadingNode({ data }: NodeProps<FlowNode<{ text: string }>>) {
  return <p className="eyebrow clipped">{data.text}</p>;
}
