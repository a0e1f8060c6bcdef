// A list of things in the lake. The rows of a query go into the grid instead.

import { type ReactNode, useState } from "react";
import { clockTime, count, duration, secondsSince } from "../data/format";
import type { Load } from "../state/useLoad";
import { Loaded } from "./States";

const ROWS_AT_A_TIME = 200;

export interface TableColumn<T> {
  readonly label: string;
  readonly cell: (item: T) => ReactNode;
  /** `code` is one line of SQL, and `long` is text that wraps. */
  readonly kind?: "number" | "code" | "long" | "buttons";
}

interface TableProps<T> {
  label: string;
  items: readonly T[];
  columns: readonly TableColumn<T>[];
  empty: ReactNode;
  /** What tells an item from the others, if its row has buttons. An open dialog then stays with its item. */
  keyOf?: (item: T) => string;
}

export function Table<T>({ label, items, columns, empty, keyOf }: TableProps<T>): ReactNode {
  const [limit, setLimit] = useState(ROWS_AT_A_TIME);
  if (items.length === 0) {
    return <div className="card">{empty}</div>;
  }
  return (
    <div className="card table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.label} scope="col" className={column.kind}>
                <span className={column.kind === "buttons" ? "unseen" : undefined}>{column.label}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {items.slice(0, limit).map((item, position) => (
            <tr key={keyOf?.(item) ?? position}>
              {columns.map((column) => (
                <td key={column.label} className={column.kind}>
                  {column.cell(item)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {items.length > limit && (
        <button type="button" className="more" onClick={() => setLimit(limit + ROWS_AT_A_TIME)}>
          Show more ({count(limit)} of {count(items.length)})
        </button>
      )}
    </div>
  );
}

export function LoadedTable<T>({
  load,
  ...rest
}: Omit<TableProps<T>, "items"> & { load: Load<readonly T[]> }): ReactNode {
  return <Loaded load={load}>{(items) => <Table items={items} {...rest} />}</Loaded>;
}

const TONES: readonly (readonly [string, RegExp])[] = [
  ["good", /^(SUCCEEDED|PASSED|ACTIVE|LOADED|RECOVERED|DELIVERED|QUIET)$/],
  ["bad", /FAIL|ERROR|FIR|STALE/],
  ["warn", /^(WARNED|PAUSED|LATE|PARTIALLY_LOADED|CANCELLED|DISABLED|EXPIRED)$/],
  ["busy", /^(RUNNING|COPYING|WAITING|QUEUED)$/],
];

export function Badge({ state }: { state: string }): ReactNode {
  const [tone] = TONES.find(([, pattern]) => pattern.test(state)) ?? ["plain"];
  return state && <span className={`badge ${tone}`}>{state.toLowerCase().replaceAll("_", " ")}</span>;
}

/** A time on this machine's clock. The server's own text is its tooltip. */
export function Time({ time }: { time: string }): ReactNode {
  return <time title={time}>{clockTime(time)}</time>;
}

export function Ago({ time }: { time: string }): ReactNode {
  const seconds = secondsSince(time);
  const length = Math.abs(seconds) < 10 ? "a few seconds" : duration(Math.abs(seconds));
  // The server's clock may be a little ahead of this one.
  return time && <time title={clockTime(time)}>{seconds < -2 ? `in ${length}` : `${length} ago`}</time>;
}
