// The output of EXPLAIN as a tree, in which rows flow upwards.

import { type ReactNode, useState } from "react";
import type { Rows } from "../../api/rows";
import { counted, duration } from "../../data/format";
import { Code } from "../../ui/Code";
import { Graph } from "../../ui/Graph";

interface Operator {
  readonly line: string;
  readonly depth: number;
  readonly name: string;
  readonly detail: string;
  readonly rows?: string;
  /** An operator that is shown a second time has none. */
  readonly milliseconds?: number;
}

export function isPlan(sql: string, { columns }: Rows): boolean {
  return columns.length === 1 && columns[0]?.name === "plan" && /\bexplain\b/i.test(sql);
}

function operatorOf(line: string): Operator {
  const [statistics = "", rows, milliseconds, repetition] =
    / \(rows=(\d+), time=([\d.]+) ms[^()]*\)( \(as above\))?$/.exec(line) ?? [];
  const [, name = "", detail = ""] =
    /^([^:]*):? ?(.*)$/s.exec(line.slice(0, line.length - statistics.length).trim()) ?? [];
  return {
    line: line.trim(),
    depth: line.length - line.trimStart().length,
    name,
    detail: repetition ? "the same rows as above" : detail,
    rows,
    milliseconds: milliseconds && !repetition ? Number(milliseconds) : undefined,
  };
}

function figuresOf({ rows, milliseconds }: Operator): string {
  return [rows && counted(rows, "row"), milliseconds !== undefined && duration(milliseconds / 1000)]
    .filter(Boolean)
    .join(" · ");
}

export function Plan({ rows }: { rows: Rows }): ReactNode {
  const operators = rows.column(0).map((line) => operatorOf(line ?? ""));
  const [chosen, setChosen] = useState(-1);
  const total = operators.reduce((sum, { milliseconds = 0 }) => sum + milliseconds, 0);
  const nodes = operators.map((operator, index) => ({
    id: String(index),
    isCurrent: index === chosen,
    content: (
      <button type="button" className="operator" onClick={() => setChosen(index)}>
        <span className="row">
          <strong>{operator.name}</strong>
          <small className="actions">{figuresOf(operator)}</small>
        </span>
        <small>{operator.detail}</small>
        <span className="share" style={{ width: `${(100 * (operator.milliseconds ?? 0)) / (total || 1)}%` }} />
      </button>
    ),
  }));
  const edges = operators.map(({ depth }, index) => ({
    from: String(index),
    to: String(operators.slice(0, index).findLastIndex((above) => above.depth < depth)),
  }));
  return (
    <div className="with-settings">
      <Graph label="Plan" nodes={nodes} edges={edges} direction="BT" nodeSize={[290, 48]} />
      <div className="settings">
        {total > 0 && (
          <p>
            The operators have taken {duration(total / 1000)}, summed over their threads. A bar shows each one’s share.
          </p>
        )}
        {operators[chosen] ? (
          <Code label="Operator" text={operators[chosen].line} />
        ) : (
          <small>Choose an operator to see all that is known of it.</small>
        )}
      </div>
    </div>
  );
}
