// Where the statements and the errors that the server reports are in the editor's text.

import type { CheckedStatement } from "../api/sql";
import { isComment, tokenize } from "../data/tokens";

export interface Span {
  readonly from: number;
  readonly to: number;
}

/** `code` reaches from its first word to its last, or to its semicolon. Its own span has its comments too. */
export type Located = CheckedStatement & Span & { readonly code: Span };

export function locate(text: string, statements: readonly CheckedStatement[]): Located[] {
  const tokens = tokenize(text).filter((token) => !isComment(token));
  let next = 0;
  let end = 0;
  return statements.map((statement) => {
    while (tokens[next] && ((tokens[next]?.from ?? 0) < end || tokens[next]?.text === ";")) {
      next += 1;
    }
    const own = tokenize(statement.text).filter((token) => !isComment(token));
    const start = tokens[next]?.from ?? end;
    // The search finds it at once, unless the server has divided the text at another place than these tokens do.
    const from = Math.max(0, text.indexOf(statement.text, Math.max(end, start - (own[0]?.from ?? 0))));
    end = from + statement.text.length;
    const closed = /^\s*;/.exec(text.slice(end, end + 200));
    const code = {
      from: from + (own[0]?.from ?? 0),
      to: closed ? end + closed[0].length : from + (own.at(-1)?.to ?? 0),
    };
    return { ...statement, from, to: end, code };
  });
}

/**
 * The statement that has the cursor, or shares its line, or has just been ended with a new line. From anywhere else the
 * cursor leads only to a query, so that nothing is changed by a statement which the user has not pointed at.
 */
export function statementAt(text: string, statements: readonly Located[], cursor: number): Located | undefined {
  const within = statements.find(({ code }) => code.from <= cursor && cursor <= code.to);
  const before = statements.findLast(({ code }) => code.to < cursor);
  const after = statements.find(({ code }) => code.from > cursor);
  const [gapBefore, gapAfter] = [text.slice(before?.code.to ?? 0, cursor), text.slice(cursor, after?.code.from)];
  if (within || (before && !gapBefore.includes("\n"))) {
    return within ?? before;
  }
  if (after && /^[ \t]*$/.test(gapAfter)) {
    return after;
  }
  if (before && /^[ \t]*\n[ \t]*$/.test(gapBefore) && /^[ \t]*(\n|$)/.test(gapAfter)) {
    return before;
  }
  const nearest = after ?? before;
  return nearest?.only_reads ? nearest : undefined;
}

function endOfMatch(pattern: RegExp, text: string, position: number): number {
  pattern.lastIndex = position;
  return pattern.test(text) ? pattern.lastIndex : position;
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
    const { from } = statement.code;
    return { from, to: Math.min(statement.to, endOfMatch(/[^\n]*/y, text, from)) };
  }
  // The server counts characters, and the editor units of UTF-16.
  const before = [...lines.slice(0, Number(line) - 1), [...wanted].slice(0, Number(column) - 1).join("")].join("\n");
  const from = statement.from + before.length;
  return {
    from,
    to: Math.min(statement.to, endOfMatch(/(?:[\p{L}\p{N}_$.]|`[^`]*`|"[^"]*")+|'[^']*'|./uy, text, from)),
  };
}
