// Where the statements and the errors that the server reports are in the editor's text.

import type { CheckedStatement } from "../api/sql";

export interface Span {
  readonly from: number;
  readonly to: number;
}

export type Located = CheckedStatement & Span;

/** What may stand between two statements: spaces, and comments that a semicolon ends. */
const BETWEEN = /[\s\u0085;]*/y;
const COMMENT = /--[^\n]*|\/\*.*?\*\//sy;

function skipped(pattern: RegExp, text: string, position: number): number {
  pattern.lastIndex = position;
  return pattern.test(text) ? pattern.lastIndex : position;
}

export function locate(text: string, statements: readonly CheckedStatement[]): Located[] {
  let position = 0;
  return statements.map((statement) => {
    position = skipped(BETWEEN, text, position);
    while (!text.startsWith(statement.text, position) && skipped(COMMENT, text, position) > position) {
      position = skipped(BETWEEN, text, skipped(COMMENT, text, position));
    }
    const from = Math.max(position, text.indexOf(statement.text, position));
    position = from + statement.text.length;
    return { ...statement, from, to: position };
  });
}

/** Where the first word of a statement is. The comments before it may be on the line of the one before. */
function startOfCode(text: string, { from }: Located): number {
  let position = from;
  while (skipped(COMMENT, text, position) > position) {
    position = skipped(BETWEEN, text, skipped(COMMENT, text, position));
  }
  return position;
}

/** The statement that has the cursor. Between two statements, that is the one on its line, or else the one before it. */
export function statementAt(text: string, statements: readonly Located[], cursor: number): Located | undefined {
  const endOf = ({ to }: Located): number => skipped(/\s*;/y, text, to);
  const before = statements.findLast((statement) => endOf(statement) <= cursor);
  const after = statements.find((statement) => endOf(statement) > cursor);
  if (!before || !after) {
    return before ?? after;
  }
  const gap = text.slice(endOf(before), cursor);
  if (cursor >= startOfCode(text, after) && gap !== "") {
    return after;
  }
  const isOnBlankLine = /\n[ \t]*$/.test(gap) && skipped(/[ \t]*\n/y, text, cursor) > cursor;
  return !gap.includes("\n") || isOnBlankLine ? before : after;
}

/** The word that an error's message points to, or else the end or the first line of its statement. */
export function spanOfError(text: string, statement: Located, message: string): Span {
  const [, line, column] = [...message.matchAll(/(?:\(|at )line (\d+), column (\d+)/g)].at(-1) ?? [];
  if (!line && message.includes("found EOF")) {
    return { from: statement.to - (/\S+$/.exec(statement.text.slice(-40))?.[0].length ?? 0), to: statement.to };
  }
  const lines = statement.text.split("\n");
  const wanted = lines[Number(line) - 1];
  if (wanted === undefined) {
    const from = Math.min(statement.to, startOfCode(text, statement));
    return { from, to: Math.min(statement.to, skipped(/[^\n]*/y, text, from)) };
  }
  // The server counts characters, and the editor units of UTF-16.
  const before = [...lines.slice(0, Number(line) - 1), [...wanted].slice(0, Number(column) - 1).join("")].join("\n");
  const from = statement.from + before.length;
  return { from, to: Math.min(statement.to, skipped(/(?:[\p{L}\p{N}_$.]|`[^`]*`|"[^"]*")+|'[^']*'|./uy, text, from)) };
}
