// Finds the tables that a statement reads at the cursor, and their aliases. The statement is usually unfinished, so this
// looks only at its tokens.

import { isComment, isName, type Token, unquoted, word } from "../data/tokens";
import { KEYWORDS } from "../ui/editor/keywords";

export interface Relation {
  /** The name by which its columns are qualified. */
  readonly alias: string;
  /** A query that has its columns. */
  readonly query: string;
}

const BEFORE_A_TABLE = ["from", "join", "update", "into", "using"];
const BEFORE_A_LONE_TABLE = ["table", "view", "describe", "summarize", "optimize"];
const AFTER_THE_TABLES = [
  "select",
  "where",
  "group",
  "having",
  "qualify",
  "order",
  "limit",
  "window",
  "set",
  "values",
  "when",
];
const SET_OPERATORS = ["union", "except", "intersect"];

/** The tokens of the statement at `cursor`, without comments. */
export function statementTokens(all: readonly Token[], cursor: number): Token[] {
  const start = all.findLastIndex(({ text, to }) => text === ";" && to <= cursor) + 1;
  const end = all.findIndex(({ text, from }) => text === ";" && from >= cursor);
  return all.slice(start, end < 0 ? undefined : end).filter((token) => !isComment(token));
}

/** The position after the bracket that closes the one at `open`. It is past the last token if none does. */
function afterBrackets(tokens: readonly Token[], open: number): number {
  let depth = 0;
  for (let position = open; position < tokens.length; position++) {
    depth += Number(word(tokens[position]) === "(") - Number(word(tokens[position]) === ")");
    if (depth === 0) {
      return position + 1;
    }
  }
  return tokens.length + 1;
}

function textOf(tokens: readonly Token[]): string {
  return tokens
    .map(({ text, from }, index) => (tokens[index - 1]?.to === from ? text : ` ${text}`))
    .join("")
    .trim();
}

/** The table, function or subquery that starts at `start`, with its alias. */
function relationAt(tokens: readonly Token[], start: number): { alias: string; source: string } {
  let position = start + Number(isName(tokens[start]));
  while (word(tokens[position]) === "." && isName(tokens[position + 1])) {
    position += 2;
  }
  const name = position > start ? unquoted(tokens[position - 1]) : "";
  // The brackets after the table of an INSERT hold its columns.
  if (word(tokens[position]) === "(" && word(tokens[start - 1]) !== "into") {
    position = afterBrackets(tokens, position);
  }
  position += word(tokens[position + 1]) === "as" && word(tokens[position + 2]) === "of" ? 4 : 0;
  const aliasAt = position + Number(word(tokens[position]) === "as");
  if (!isName(tokens[aliasAt]) || KEYWORDS.includes(word(tokens[aliasAt]))) {
    return { alias: name, source: textOf(tokens.slice(start, position)) };
  }
  const end = word(tokens[aliasAt + 1]) === "(" ? afterBrackets(tokens, aliasAt + 1) : aliasAt + 1;
  return { alias: unquoted(tokens[aliasAt]), source: textOf(tokens.slice(start, end)) };
}

export interface Scope {
  /** Those of the innermost query come first. */
  readonly relations: readonly Relation[];
  /** The names that WITH defines. */
  readonly commonTables: readonly string[];
  /** Whether the name of a table belongs at the cursor. */
  readonly wantsTable: boolean;
}

/** The scope at `cursor`, which is the start of the name that is being typed. `outerWith` has the WITH clauses around it. */
export function scopeAt(tokens: readonly Token[], cursor: number, outerWith: readonly string[] = []): Scope {
  const definitions = [...outerWith];
  const commonTables: string[] = [];
  let relations: Relation[] = [];
  let inner: Scope | undefined;
  let wantsTable = false;
  let isAmongTables = false;
  let isInWith = word(tokens[0]) === "with";
  let definitionStart = word(tokens[1]) === "recursive" ? 2 : 1;
  const recursive = definitionStart === 2 ? "RECURSIVE " : "";
  for (let position = 0; position < tokens.length; position++) {
    const [token, next] = [tokens[position], tokens[position + 1]];
    const isBeforeCursor = !!token && token.to <= cursor;
    const isLastBeforeCursor = isBeforeCursor && (!next || next.from >= cursor);
    if (word(token) === "(") {
      const end = afterBrackets(tokens, position);
      const isDefinition = isInWith && word(tokens[position - 1]) === "as";
      if (isBeforeCursor && cursor <= (tokens[end - 1]?.from ?? cursor)) {
        inner = scopeAt(tokens.slice(position + 1, end - 1), cursor, definitions);
      } else if (isDefinition) {
        definitions.push(textOf(tokens.slice(definitionStart, end)));
        commonTables.push(unquoted(tokens[definitionStart]));
      }
      if (isDefinition) {
        isInWith = word(tokens[end]) === ",";
        definitionStart = end + 1;
      }
      position = end - 1;
    } else if (SET_OPERATORS.includes(word(token)) && word(tokens[position - 1]) !== "*") {
      if (!isBeforeCursor) {
        break;
      }
      relations = [];
    } else if (BEFORE_A_TABLE.includes(word(token)) || (word(token) === "," && isAmongTables)) {
      isAmongTables = true;
      wantsTable ||= isLastBeforeCursor;
      const { alias, source } = relationAt(tokens, position + 1);
      const prefix = definitions.length > 0 ? `WITH ${recursive}${definitions.join(", ")} ` : "";
      if (source && !isLastBeforeCursor) {
        relations.push({ alias, query: `${prefix}SELECT * FROM ${source}` });
      }
    } else {
      isAmongTables &&= !AFTER_THE_TABLES.includes(word(token));
      wantsTable ||= isLastBeforeCursor && BEFORE_A_LONE_TABLE.includes(word(token));
    }
  }
  return {
    relations: [...(inner?.relations ?? []), ...relations],
    commonTables: [...(inner?.commonTables ?? []), ...commonTables],
    wantsTable: inner ? inner.wantsTable : wantsTable,
  };
}
