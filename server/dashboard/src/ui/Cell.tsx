export type Fate = "kept" | "built" | "rebuilt" | "doomed" | "destroyed" | "waiting";

/** One stage. Its shape tells its fate as well as its colour does. */
export function Cell({ fate, title }: { fate: Fate; title?: string }) {
  return <span className="cell" data-fate={fate} title={title} />;
}

export function Legend({ of }: { of: Partial<Record<Fate, string | false>> }) {
  return (
    <ul className="legend">
      {Object.entries(of)
        .filter(([, meaning]) => meaning)
        .map(([fate, meaning]) => (
          <li key={fate}>
            <Cell fate={fate as Fate} />
            {meaning}
          </li>
        ))}
    </ul>
  );
}

export type CellRow = { name: string; cells: { key: string; fate: Fate; title: string }[] };

/** Shards by slices. Many shards flow into columns, and scroll. */
export function CellGrid({ rows }: { rows: CellRow[] }) {
  const longest = Math.max(...rows.map((row) => row.cells.length));
  const isDense = rows.length > 12 || longest > 12;
  const columnWidth = isDense ? `${8 + 1.1 * longest}rem` : undefined;
  const grid = (
    <ul className="cell-grid" data-dense={isDense} style={{ columnWidth }}>
      {rows.map(({ name, cells }) => (
        <li key={name}>
          <span className="muted small clipped" title={name}>
            {name}
          </span>
          <span role="img" aria-label={cells.map((cell) => cell.title).join(". ")}>
            {cells.map(({ key, ...cell }) => (
              <Cell key={key} {...cell} />
            ))}
          </span>
        </li>
      ))}
    </ul>
  );
  if (!isDense) return grid;
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it
    <section className="many-cells" aria-label="Stages of each shard" tabIndex={0}>
      {grid}
    </section>
  );
}
