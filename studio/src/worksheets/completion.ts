// Completes the names of columns, tables and functions, and keywords.

import type { Completion, CompletionContext, CompletionResult, CompletionSource } from "@codemirror/autocomplete";
import { childrenOf, lastName, loadAssets, TYPES_WITH_ROWS } from "../api/assets";
import * as quote from "../api/quoting";
import type { Column } from "../api/rows";
import { query } from "../api/sql";
import { isName, tokenize, unquoted } from "../data/tokens";
import { KEYWORDS } from "../ui/editor/keywords";
import type { Runner } from "./runner";
import { type Relation, scopeAt, statementTokens } from "./scope";
import type { Sheet } from "./sheets";

/** What has been looked up is used again for so long, unless a statement has run. */
const FRESH_MILLISECONDS = 10_000;
/** Without quotes, these names are values. */
const VALUE_WORD = /^(true|false|null|current_\w+|localtime\w*|session_user|sysdate)$/i;

function named(label: string, detail: string, boost: number): Completion {
  const isPlain = /^[a-z_]\w*$/i.test(label) && !VALUE_WORD.test(label) && !KEYWORDS.includes(label.toLowerCase());
  return { label, apply: isPlain ? label : quote.name(label), detail, boost };
}

const KEYWORD_OPTIONS = KEYWORDS.map((word): Completion => ({ label: word.toUpperCase(), boost: 1 }));

async function loadFunctions(): Promise<Completion[]> {
  const found = await query<"function_name" | "signatures" | "description">("SHOW FUNCTIONS");
  const byName = new Map(found.map((entry) => [entry.function_name, entry]));
  return Array.from(byName, ([label, { signatures, description }]) => ({
    label,
    detail: "function",
    info: `${signatures}\n${description}`,
    boost: -20,
  }));
}

export function completions(sheet: Sheet, runner: Runner): CompletionSource {
  const cache = new Map<string, { time: number; outcomes: unknown; value: Promise<unknown[]> }>();
  /** What cannot be looked up is simply not offered. */
  function cached<T>(key: string, load: () => Promise<T[]>): Promise<T[]> {
    const { outcomes } = runner.state.get();
    let entry = cache.get(key);
    if (!entry || entry.outcomes !== outcomes || Date.now() - entry.time > FRESH_MILLISECONDS) {
      entry = { time: Date.now(), outcomes, value: load().catch(() => []) };
      cache.set(key, entry);
    }
    return entry.value as Promise<T[]>;
  }

  const place = (): quote.Path => sheet.state.get().place ?? ["default", "default"];
  const columnsOf = async ({ alias, query }: Relation): Promise<Completion[]> => {
    const load = async (): Promise<Column[]> => [...((await runner.examine(query))[0]?.columns ?? [])];
    const columns = await cached(`${place()} ${query}`, load);
    return columns.map(({ name, type }) => named(name, `${alias} · ${type}`.slice(0, 40), 50));
  };
  const within = async (parent: quote.Path): Promise<Completion[]> => {
    const assets = await cached("assets", loadAssets);
    const children = await cached(quote.path(parent), () => childrenOf(assets, parent));
    return children
      .filter(({ type }) => ["catalog", "schema", ...TYPES_WITH_ROWS].includes(type))
      .map(({ path, type }) => named(lastName(path), type, 10 * path.length));
  };
  /** The tables and schemas whose names may follow `qualifier`. */
  const objects = async (qualifier: quote.Path): Promise<Completion[]> => {
    const [catalog = ""] = place();
    const parents =
      [[place(), [catalog], []], [[catalog, ...qualifier], qualifier], [qualifier]][qualifier.length] ?? [];
    return (await Promise.all(parents.map(within))).flat();
  };

  return async ({ state, pos: cursor, explicit }: CompletionContext): Promise<CompletionResult | null> => {
    const all = tokenize(state.doc.toString());
    const current = all.find(({ from, to }) => from < cursor && cursor <= to);
    if (/^(['$\d`"]|--|\/\*)/.test(current?.text ?? "") || (!explicit && !isName(current) && current?.text !== ".")) {
      return null;
    }
    const tokens = statementTokens(all, cursor);
    const from = current && isName(current) ? current.from : cursor;
    const qualifier: string[] = [];
    let position = tokens.findLastIndex(({ to }) => to <= from);
    for (; tokens[position]?.text === "." && isName(tokens[position - 1]); position -= 2) {
      qualifier.unshift(unquoted(tokens[position - 1]));
    }
    // That is the point of a number.
    if (tokens[position]?.text === ".") {
      return null;
    }
    const scope = scopeAt(tokens, Math.min(from, tokens[position + 1]?.from ?? from));
    let options: Completion[];
    if (scope.wantsTable) {
      const common = qualifier.length === 0 ? scope.commonTables.map((name) => named(name, "WITH", 40)) : [];
      options = [...common, ...(await objects(qualifier))];
    } else if (qualifier.length > 0) {
      const relation = scope.relations.find(({ alias }) => alias.toLowerCase() === qualifier.at(-1)?.toLowerCase());
      options = relation ? await columnsOf(relation) : await objects(qualifier);
    } else {
      const aliases = scope.relations.filter(({ alias }) => alias).map(({ alias }) => named(alias, "table", 30));
      const columns = (await Promise.all(scope.relations.map(columnsOf))).flat();
      options = [...columns, ...aliases, ...KEYWORD_OPTIONS, ...(await cached("functions", loadFunctions))];
    }
    return { from, options, validFor: /^[\p{L}\p{N}_]*$/u };
  };
}
