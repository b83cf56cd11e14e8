import { type ReactNode, useState } from "react";
import { whole } from "@/format";

export type Column<Row> = [name: string, cell: (row: Row) => ReactNode, kind?: "number"];

type Props<Row> = {
  label: string;
  rows: Row[];
  columns: (Column<NoInfer<Row>> | false)[];
  /** How many rows show before the rest is asked for. */
  most?: number;
  isCurrent?: (row: Row) => boolean;
};

export function Table<Row>({ label, rows, most = Infinity, isCurrent, ...given }: Props<Row>) {
  const [isWhole, setWhole] = useState(false);
  const columns = given.columns.filter((column) => column !== false);
  const shown = isWhole ? rows : rows.slice(0, most);
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <section className="table" aria-label={label} tabIndex={0}>
        <table>
          <thead>
            <tr>
              {columns.map(([name, , kind]) => (
                <th key={name} scope="col" className={kind}>
                  {name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map((row, at) => (
              <tr key={at} aria-current={isCurrent?.(row)}>
                {columns.map(([name, cell, kind]) => (
                  <td key={name} className={kind}>
                    {cell(row)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </section>
      {shown.length < rows.length && (
        <button type="button" onClick={() => setWhole(true)}>
          Show all {whole(rows.length)}
        </button>
      )}
    </>
  );
}
