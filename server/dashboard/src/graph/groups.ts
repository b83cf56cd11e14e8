/** Nodes of a kind fold into groups of groups, so that a column stays about a screen tall. */
import { count, naturally } from "@/format";
import { type Graph, type Node, nounOf } from "./graph";

export type Group = {
  id: string;
  name: string;
  noun: string;
  members: [Node, ...Node[]];
  parts: (Group | Node)[];
  opensFirst: boolean;
};
/** Nodes of one kind, lane and age. */
export type Family = { members: Node[]; top: (Group | Node)[] };

/** A box on the canvas. An open group is a caption above its parts, and has no members. */
export type Box = { id: string; first: Node; members: Node[]; depth: number; group?: Group };

const FAN_OUT = 10;
const MOST_CURRENT = 12;
const MOST_PAST = 2;
const MOST_PULLED_OUT = 4;

export const isGroup = (part: Group | Node) => "parts" in part;

export function familiesOf(graph: Graph): Family[] {
  const sorted = [...graph.nodes.values()].sort(inOrder);
  const keyOf = (node: Node) =>
    JSON.stringify([
      node.dataset,
      node.lane,
      node.column,
      nounOf(node),
      node.model,
      node.isCurrent,
      node.isCurrent && node.revoked,
    ]);
  const families = [...Map.groupBy(sorted, keyOf).values()] as Group["members"][];
  const large = families.filter((own) => own[0].isCurrent && own.length > MOST_CURRENT);
  return families.map((members) => {
    const [first] = members;
    if (members.length <= (first.isCurrent ? MOST_CURRENT : MOST_PAST))
      return { members, top: members };
    const rivals = large.filter(([other]) => other.column === first.column);
    const age = first.isCurrent ? "" : "earlier ";
    const name = count(members.length, age + nounOf(first));
    return {
      members,
      top: [{ ...groupOf(members), name, opensFirst: !age && rivals.length === 1 }],
    };
  });
}

function inOrder(a: Node, b: Node) {
  return (
    naturally(a.dataset, b.dataset) ||
    naturally(a.lane, b.lane) ||
    Number(b.isCurrent) - Number(a.isCurrent) ||
    Number(a.isCurrent && a.revoked) - Number(b.isCurrent && b.revoked) ||
    Number(b.student) - Number(a.student) ||
    naturally(a.model ?? "", b.model ?? "") ||
    b.newest - a.newest ||
    naturally(a.name, b.name)
  );
}

function groupOf(members: Group["members"]): Group {
  const size =
    members.length <= MOST_CURRENT ? 1 : Math.max(FAN_OUT, Math.ceil(members.length / FAN_OUT));
  const runs = [
    ...Map.groupBy(members, (_, at) => Math.floor(at / size)).values(),
  ] as Group["members"][];
  return {
    id: `${members[0].id}+${members.length}`,
    name: rangeOf(members[0].name, (members.at(-1) as Node).name),
    noun: nounOf(members[0]),
    members,
    parts: runs.map((run) => (run.length > 1 ? groupOf(run) : run[0])),
    opensFirst: false,
  };
}

/** As in `clinic-100 – 199`. */
function rangeOf(first: string, last: string) {
  const stem = /^.*[-_/: ]/.exec(first)?.[0] ?? "";
  return first === last
    ? first
    : `${first} – ${last.startsWith(stem) ? last.slice(stem.length) : last}`;
}

export function findGroup(families: Family[], id: string) {
  const groups = families.flatMap(({ top }) => top.filter(isGroup));
  for (const group of groups) groups.push(...group.parts.filter(isGroup));
  return groups.find((group) => group.id === id);
}

/** Where few of a family are lit, they stand outside their group, so that each can be read. */
export function boxesOf(families: Family[], toggled: Set<string>, lit?: Set<string>): Box[] {
  return families.flatMap(({ members, top }) => {
    const own = members.filter(({ id }) => lit?.has(id));
    const pulledOut = new Set(
      own.length <= (own[0]?.isCurrent ? MOST_PULLED_OUT : MOST_PAST) ? own : [],
    );

    function unfold(part: Group | Node, depth: number): Box[] {
      if (!isGroup(part)) return [{ id: part.id, first: part, members: [part], depth }];
      const box = { id: part.id, first: part.members[0], group: part, depth };
      if (part.opensFirst !== toggled.has(part.id)) {
        return [{ ...box, members: [] }, ...part.parts.flatMap((one) => unfold(one, depth + 1))];
      }
      const rest = part.members.filter((node) => !pulledOut.has(node));
      const outside = part.members.filter((node) => pulledOut.has(node));
      return [
        ...(rest.length ? [{ ...box, members: rest }] : []),
        ...outside.flatMap((node) => unfold(node, depth)),
      ];
    }
    return top.flatMap((part) => unfold(part, 0));
  });
}
