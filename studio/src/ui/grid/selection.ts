// The rectangle of cells that is selected in a grid.

import type { KeyboardEvent } from "react";
import type { Rows } from "../../api/rows";
import { headerLine, lineWriter } from "../../data/delimited";

export type Point = readonly [row: number, column: number];

export interface Selection {
  readonly anchor: Point;
  readonly focus: Point;
}

export interface Bounds {
  readonly top: number;
  readonly bottom: number;
  readonly left: number;
  readonly right: number;
}

const ROWS_OF_A_PAGE_KEY = 20;

export function boundsOf({ anchor, focus }: Selection): Bounds {
  return {
    top: Math.min(anchor[0], focus[0]),
    bottom: Math.max(anchor[0], focus[0]),
    left: Math.min(anchor[1], focus[1]),
    right: Math.max(anchor[1], focus[1]),
  };
}

/** The selection after a key, if that key moves it. */
export function afterKey({ anchor, focus }: Selection, event: KeyboardEvent, rows: Rows): Selection | undefined {
  const last: Point = [rows.count - 1, rows.columns.length - 1];
  const hasControl = event.ctrlKey || event.metaKey;
  if (hasControl && event.key === "a") {
    return { anchor: last, focus: [0, 0] };
  }
  const all = Number.MAX_SAFE_INTEGER;
  const step = hasControl ? all : 1;
  const moves: Record<string, Point> = {
    ArrowUp: [-step, 0],
    ArrowDown: [step, 0],
    ArrowLeft: [0, -step],
    ArrowRight: [0, step],
    PageUp: [-ROWS_OF_A_PAGE_KEY, 0],
    PageDown: [ROWS_OF_A_PAGE_KEY, 0],
    Home: [hasControl ? -all : 0, -all],
    End: [hasControl ? all : 0, all],
  };
  const move = moves[event.key];
  if (!move) {
    return undefined;
  }
  const moved = (axis: 0 | 1): number => Math.max(0, Math.min(last[axis], focus[axis] + move[axis]));
  const target: Point = [moved(0), moved(1)];
  return { anchor: event.shiftKey ? anchor : target, focus: target };
}

/** The cells as a spreadsheet takes them from the clipboard. */
export function textOf(rows: Rows, { top, bottom, left, right }: Bounds, hasHeader: boolean): string {
  const columns = rows.columns.slice(left, right + 1);
  const write = lineWriter(columns, "\t");
  const lines = hasHeader ? [headerLine(columns, "\t")] : [];
  for (let row = top; row <= bottom; row++) {
    lines.push(write(rows.row(row).slice(left, right + 1)));
  }
  return lines.join("\n");
}
