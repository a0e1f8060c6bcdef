// Sorts the rows of a result as ORDER BY would.

import type { Cell, Column, Rows } from "../api/rows";
import { approximate, familyOf } from "./types";

export interface Order {
  readonly column: number;
  readonly isDescending: boolean;
}

function sign<T extends number | bigint | string>(left: T, right: T): number {
  return left < right ? -1 : Number(left > right);
}

/** JavaScript compares units of UTF-16, and SQL code points. They differ only where a surrogate meets a later unit. */
function inCodePointOrder(text: string): string {
  return text.replace(/[\ud800-\uffff]/g, (unit) => {
    const code = unit.charCodeAt(0);
    return String.fromCharCode(code < 0xe000 ? code + 0x2000 : code - 0x800);
  });
}

/** What tells apart two values whose nearest doubles are the same. The decimals of a column have one scale. */
function exactKey(text: string, type: string): bigint {
  if (familyOf(type) === "time") {
    const [, fraction = ""] = /\.(\d+)/.exec(text) ?? [];
    const seconds = approximate(text.replace(/\.\d+/, ""), "time");
    return BigInt(seconds) * 1_000_000_000n + BigInt(fraction.padEnd(9, "0"));
  }
  return type === "FLOAT" || type === "DOUBLE" ? 0n : BigInt(text.replace(".", ""));
}

/** Compares two values that are not NULL. NaN is above all numbers. */
export function compareValues(left: string, right: string, type: string): number {
  const family = familyOf(type);
  if (family !== "number" && family !== "time") {
    return sign(inCodePointOrder(left), inCodePointOrder(right));
  }
  const [near, other] = [approximate(left, family), approximate(right, family)];
  if (Number.isNaN(near) || Number.isNaN(other)) {
    return Number(Number.isNaN(near)) - Number(Number.isNaN(other));
  }
  return sign(near, other) || (left === right ? 0 : sign(exactKey(left, type), exactKey(right, type)));
}

/** Compares the values at two positions, with the keys worked out once. */
function comparator(cells: readonly Cell[], type: string): (left: number, right: number) => number {
  const family = familyOf(type);
  if (family === "text") {
    const keys = cells.map((cell) => inCodePointOrder(cell ?? ""));
    return (left, right) => sign(keys[left] ?? "", keys[right] ?? "");
  }
  const keys = Float64Array.from(cells, (cell) => approximate(cell ?? "", family));
  return (left, right) =>
    (keys[left] ?? 0) - (keys[right] ?? 0) ||
    (cells[left] === cells[right] ? 0 : compareValues(cells[left] ?? "", cells[right] ?? "", type));
}

export function isSortable({ type }: Column): boolean {
  return familyOf(type) !== "other";
}

/** `rows` in this order. Ties keep their order, and NULL is the greatest value. */
export function sorted(rows: Rows, { column, isDescending }: Order): Rows {
  const cells = rows.column(column);
  const compare = comparator(cells, rows.columns[column]?.type ?? "");
  const direction = isDescending ? -1 : 1;
  const positions = Array.from(cells.keys()).sort((left, right) => {
    const nulls = Number(cells[left] === null) - Number(cells[right] === null);
    return direction * (nulls || (cells[left] === null ? 0 : compare(left, right)));
  });
  return rows.reordered(positions);
}
