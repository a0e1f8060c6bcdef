// Rows as CSV for a file, and with tabs for the clipboard. Both are written as COPY writes them.

import type { Cell, Column, Rows } from "../api/rows";
import { familyOf } from "./types";

// These are the patterns of files/src/formula.rs, so that Lakebed removes exactly the apostrophes that are added here.
const WORD = String.raw`\p{Alphabetic}\p{M}\p{Nd}\p{Pc}`;
const CELL = String.raw`\$?[A-Za-z]{1,3}\$?\p{Nd}`;
const ACTION = new RegExp(String.raw`\p{L}[${WORD}.]*\(|\(\s*"|\|.*!|!${CELL}|"\s*&|&\s*"`, "su");
const ARITHMETIC = new RegExp(
  String.raw`^(?:[\s()+\-*/^&=<>%.,\p{Nd}]|:?${CELL})+$|^[${WORD}.]+(?:[+*^][${WORD}.]+)+$`,
  "u",
);
const NUMBER = /^(?:[+-][\d\s.,]*(?:[eE][+-]?\d+)?%?|\+[\d\s()./-]+(?:(?:x|ext)\d+)?)\s*$/;
/** Matching takes time with the square of a text's length, so a longer text that starts with a sign is always escaped. */
const MAX_EXAMINED_LENGTH = 4000;

function isFormula(value: string): boolean {
  const [, sign = "", rest = ""] = /^'*[\s\p{Cc}]*([=＝@＠+＋\-－])(.+)/su.exec(value) ?? [];
  if (sign === "" || "=＝".includes(sign) || rest.length > MAX_EXAMINED_LENGTH) {
    return sign !== "";
  }
  if ("@＠".includes(sign)) {
    return ACTION.test(rest);
  }
  return !NUMBER.test(sign + rest) && (ACTION.test(rest) || (/\d/.test(rest) && ARITHMETIC.test(rest)));
}

function field(cell: Cell, isText: boolean, separator: string): string {
  if (cell === null) {
    return "";
  }
  const value = isText && isFormula(cell) ? `'${cell}` : cell;
  // A spreadsheet may divide a line at any of these signs, whichever one the file uses.
  const needsQuotes =
    value.trim() === "" || value === "\\N" || (separator === "," ? /[",;\t\r\n]/ : /["\t\r\n]/).test(value);
  return needsQuotes ? `"${value.replaceAll('"', '""')}"` : value;
}

export function headerLine(columns: readonly Column[], separator: string): string {
  return columns.map(({ name }) => field(name, true, separator)).join(separator);
}

/** A function that writes a row of these columns. */
export function lineWriter(columns: readonly Column[], separator: string): (cells: readonly Cell[]) => string {
  const isText = columns.map(({ type }) => familyOf(type) === "text");
  return (cells) => cells.map((cell, index) => field(cell, isText[index] ?? true, separator)).join(separator);
}

export function csvFile(rows: Rows): Blob {
  const write = lineWriter(rows.columns, ",");
  const lines = [headerLine(rows.columns, ",")];
  for (let position = 0; position < rows.count; position++) {
    const cells = rows.row(position);
    // A reader would pass over a line that has nothing but separators.
    lines.push((cells.every((cell) => cell === null) ? "\\N" : "") + write(cells));
  }
  return new Blob([lines.join("\n"), "\n"], { type: "text/csv" });
}

/** The same JSON as the HTTP API gives. */
export function jsonFile({ columns, lines, count }: Rows): Blob {
  const parts = [
    `{"columns":${JSON.stringify(columns)},"rows":[\n`,
    lines.slice(0, count).join(",\n"),
    `\n],"row_count":${count}}\n`,
  ];
  return new Blob(parts, { type: "application/json" });
}
