import { SearchIcon } from "lucide-react";
import { type KeyboardEvent, useId, useState } from "react";
import { whole } from "@/format";
import { KindIcon } from "@/graph/BoxNode";
import { type Graph, type Node, nounOf } from "@/graph/graph";
import { Input } from "@/ui/Field";

const MOST = 8;

function matches(graph: Graph, sought: string) {
  const textOf = (node: Node) =>
    [node.name, node.label, ...(node.aliases ?? [])].join(" ").toLowerCase();
  const rank = (node: Node) =>
    Number(node.name.toLowerCase() !== sought) * 2 + Number(node.revoked);
  return [...graph.nodes.values()]
    .filter((node) => textOf(node).includes(sought))
    .sort((a, b) => rank(a) - rank(b));
}

export function Search({ graph, onSelect }: { graph: Graph; onSelect: (id: string) => void }) {
  const [text, setText] = useState("");
  const [active, setActive] = useState(0);
  const list = useId();
  const sought = text.trim().toLowerCase();
  const found = sought ? matches(graph, sought) : [];
  const shown = found.slice(0, MOST);

  function type(next: string) {
    setText(next);
    setActive(0);
  }
  function pick(node?: Node) {
    if (!node) return;
    onSelect(node.id);
    type("");
  }
  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && shown.length) {
      event.preventDefault();
      setActive((active + step + shown.length) % shown.length);
    }
    if (event.key === "Enter") pick(shown[active]);
    if (event.key === "Escape") type("");
  }
  return (
    <div className="search">
      <SearchIcon />
      <Input
        role="combobox"
        aria-label="Search the graph"
        aria-expanded={shown.length > 0}
        aria-controls={list}
        aria-activedescendant={shown.length ? `${list}-${active}` : undefined}
        autoComplete="off"
        spellCheck={false}
        placeholder="Search names, labels, aliases"
        value={text}
        onChange={type}
        onKeyDown={onKeyDown}
        onBlur={() => type("")}
      />
      <div className="results card" hidden={!sought}>
        <div id={list} role="listbox" aria-label="Matches" hidden={!shown.length}>
          {shown.map((node, at) => (
            <div
              key={node.id}
              id={`${list}-${at}`}
              role="option"
              tabIndex={-1}
              aria-selected={at === active}
              onMouseDown={() => pick(node)}
            >
              <KindIcon of={node} />
              <bdi className="clipped">{node.name}</bdi>
              <span className="muted small unbroken">
                {node.revoked && "revoked "}
                {nounOf(node)} of {node.kind === "shard" ? node.lane : node.dataset}
              </span>
            </div>
          ))}
        </div>
        {found.length > MOST && (
          <p className="muted small">and {whole(found.length - MOST)} more</p>
        )}
        {!found.length && <p className="muted small">No source, shard or version matches.</p>}
      </div>
    </div>
  );
}
