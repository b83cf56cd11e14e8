import type { ReactNode } from "react";

type Props = { of: Record<string, ReactNode> };

const known = (facts: Props["of"]) =>
  Object.entries(facts).filter(([, value]) => value || value === 0);

function Pairs({ of, className }: Props & { className: string }) {
  return (
    <dl className={className}>
      {known(of).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Names and values, in lines. Those with no value are left out. */
export const Facts = ({ of }: Props) => <Pairs of={of} className="facts" />;

/** The few figures that matter most, set large. */
export const Figures = ({ of }: Props) => <Pairs of={of} className="figures" />;
