import { X } from "lucide-react";
import { Link } from "wouter";
import { TrainModel } from "@/actions/TrainModel";
import { count, naturally, sentence, some, whole } from "@/format";
import { KindIcon } from "@/graph/BoxNode";
import { type Graph, type Node, nounOf, tally } from "@/graph/graph";
import { to } from "@/links";
import { useRole } from "@/session/holder";
import { Aliases, SecurityLabel, Status } from "@/ui/Badge";
import { Facts } from "@/ui/Facts";
import { IconButton } from "@/ui/IconButton";
import { Notice } from "@/ui/Notice";

const MOST_LISTED = 5;

type Props = {
  name: string;
  members: [Node, ...Node[]];
  upstream: Node[];
  downstream: Node[];
  onSelect: (id?: string) => void;
};

export function Inspector({ name, members, upstream, downstream, onSelect }: Props) {
  const mayForget = useRole("eraser");
  const [first] = members;
  const node = members.length === 1 ? first : undefined;
  const labels = [...new Set([...members, ...upstream].flatMap(({ label }) => label ?? []))];
  // Versions, and a shard's earlier selves, hold the same records over again.
  const addsUp = node || (first.column < 2 && first.isCurrent);
  return (
    <>
      <div>
        <div className="row apart">
          <p className="eyebrow">{node ? nounOf(node) : count(members.length, nounOf(first))}</p>
          <IconButton Icon={X} label="Clear the selection" onClick={() => onSelect()} />
        </div>
        <h2>
          <bdi>{name}</bdi>
        </h2>
      </div>
      <Facts
        of={{
          Status: node && node.kind !== "source" && (
            <Status of={node.collected ? "collected" : node.revoked ? "revoked" : "ready"} />
          ),
          Dataset: <Link href={to.dataset(first.dataset)}>{first.dataset}</Link>,
          Records: addsUp && whole(members.reduce((sum, { records }) => sum + records, 0)),
          Use: node?.evaluation && "Evaluation alone",
          Stages: node?.stages?.length ? `${node.intact} of ${node.stages.length} stand` : null,
          Labels: labels.length > 0 && (
            <span className="row tight">
              {labels.map((label) => (
                <SecurityLabel key={label} name={label} />
              ))}
            </span>
          ),
          Aliases: node?.aliases?.length ? (
            <span className="row tight">
              <Aliases names={node.aliases} />
            </span>
          ) : null,
          "Left out": some(node?.left_out ?? []),
        }}
      />
      {node?.model && (
        <Link className="button" href={to.model(node.model, node.version ?? undefined)}>
          Open the version
        </Link>
      )}
      {node?.kind === "source" && mayForget && (
        <Link className="button" href={to.forget(node.id)}>
          Forget this {nounOf(node)}…
        </Link>
      )}
      <Related heading="Fed by" nodes={upstream} onSelect={onSelect} />
      <Related heading="Feeds" nodes={downstream} onSelect={onSelect} />
      {first.kind === "source" && !downstream.length && (
        <p className="muted small">No model has been trained on it.</p>
      )}
    </>
  );
}

function Related({
  heading,
  nodes,
  onSelect,
}: { heading: string; nodes: Node[] } & Pick<Props, "onSelect">) {
  if (!nodes.length) return null;
  const inOrder = (a: Node, b: Node) =>
    Number(b.isCurrent) - Number(a.isCurrent) ||
    Number(a.revoked) - Number(b.revoked) ||
    naturally(a.name, b.name);
  return (
    <section className="related stack tight" aria-label={heading}>
      <h3 className="eyebrow">{heading}</h3>
      {tally(nodes).map(([noun, own]) => (
        <div key={noun}>
          <strong className="small">{count(own.length, noun)}</strong>
          {own
            .sort(inOrder)
            .slice(0, MOST_LISTED)
            .map((node) => (
              <button key={node.id} type="button" onClick={() => onSelect(node.id)}>
                <KindIcon of={node} />
                <bdi className="clipped">{node.name}</bdi>
                {node.revoked ? (
                  <span className="toned" data-tone="bad">
                    revoked
                  </span>
                ) : (
                  node.kind === "shard" && (
                    <span className="muted clipped">
                      {node.newest ? `${node.lane}:${node.newest}` : node.lane}
                    </span>
                  )
                )}
              </button>
            ))}
          {own.length > MOST_LISTED && (
            <p className="muted small">and {whole(own.length - MOST_LISTED)} more</p>
          )}
        </div>
      ))}
    </section>
  );
}

export function Overview({ graph, isLost }: { graph: Graph; isLost: boolean }) {
  const nodes = [...graph.nodes.values()];
  return (
    <>
      {isLost && (
        <Notice tone="warn">
          What this link selects is not here. It is filtered out, or was forgotten, or is above your
          clearances.
        </Notice>
      )}
      <h2>At a glance</h2>
      <ul className="tally">
        {tally(nodes).map(([noun, own]) => {
          const revoked = own.filter((node) => node.revoked).length;
          return (
            <li key={noun}>
              <KindIcon of={own[0] as Node} />
              <span>
                {sentence(noun)}s{" "}
                {revoked > 0 && <span className="muted small">+ {whole(revoked)} revoked</span>}
              </span>
              <strong>{whole(own.length - revoked)}</strong>
            </li>
          );
        })}
      </ul>
      {nodes.some((node) => node.kind === "version") ? (
        <p className="muted small">
          Select anything to light up all that feeds it and all that it feeds. Drag or scroll to
          pan, and pinch or scroll with Ctrl to zoom.
        </p>
      ) : (
        <>
          <p className="muted small">No model has been trained on this data yet.</p>
          <TrainModel />
        </>
      )}
    </>
  );
}
