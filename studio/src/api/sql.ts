// The statements that the console itself sends. Each is noted, so that the user can see it.

import { Store } from "../state/store";
import { reloadAll } from "../state/useLoad";
import { type ErrorBody, inWorkspace, request, requestJson } from "./http";
import { type Result, readResult } from "./results";
import { type Column, Rows } from "./rows";
import { withoutSecrets } from "./secrets";

/** It starts each query that only fills a page, by which those are left out of the history. */
export const PAGE_QUERY_MARK = "/* studio */";
const MAX_NOTED_STATEMENTS = 200;

export interface NotedStatement {
  readonly sql: string;
  readonly isAction: boolean;
  readonly time: Date;
}

/** The newest comes first. */
export const notedStatements = new Store<readonly NotedStatement[]>([]);

function note(statement: string, isAction: boolean): void {
  const sql = withoutSecrets(statement);
  const others = notedStatements.get().filter((other) => other.sql !== sql);
  notedStatements.set([{ sql, isAction, time: new Date() }, ...others].slice(0, MAX_NOTED_STATEMENTS));
}

async function run(body: string, signal?: AbortSignal): Promise<Result> {
  return readResult(await request("sql", { body, parameters: inWorkspace(), signal }));
}

/** The rows of a query, exactly as they are. */
export async function queryRows(sql: string, signal?: AbortSignal): Promise<Rows> {
  note(sql, false);
  const result = await run(`${PAGE_QUERY_MARK} ${sql}`, signal);
  if (result.kind === "rows" && result.state === "cut") {
    throw new Error("The result is too large for this page.");
  }
  return result.kind === "rows" ? result.rows : new Rows([], []);
}

/** A row that describes the lake. NULL is the empty text in it. */
export type Entry<Key extends string> = Readonly<Record<Key, string>>;

export function entries<Key extends string>(rows: Rows): Entry<Key>[] {
  return Array.from({ length: rows.count }, (_, position) => {
    const cells = rows.row(position);
    return Object.fromEntries(rows.columns.map(({ name }, index) => [name, cells[index] ?? ""])) as Entry<Key>;
  });
}

export async function query<Key extends string>(sql: string, signal?: AbortSignal): Promise<Entry<Key>[]> {
  return entries(await queryRows(sql, signal));
}

/** Runs what the user has asked for with a button, and lets the page load its data again. */
export async function act(sql: string): Promise<Result> {
  note(sql, true);
  return run(sql).finally(reloadAll);
}

/** Runs `sql` in a transaction that is then rolled back. */
export async function tryOut(sql: string): Promise<Result> {
  const script = `BEGIN;\n${sql}`;
  note(`${script};\nROLLBACK`, true);
  const { session } = await requestJson<{ session: string }>("sessions", { parameters: inWorkspace() });
  try {
    return await readResult(await request("sql", { body: script, parameters: { session } }));
  } finally {
    await request(`sessions/${session}`, { method: "DELETE" });
  }
}

export interface CheckedStatement {
  readonly text: string;
  readonly verb?: string;
  readonly only_reads?: boolean;
  readonly columns?: readonly Column[];
  readonly warnings?: readonly string[];
  readonly error?: ErrorBody;
}

/** The statements of `sql`, as the server understands them. None is run. */
export async function check(sql: string, parameters: Readonly<Record<string, string>>): Promise<CheckedStatement[]> {
  return (await requestJson<{ statements: CheckedStatement[] }>("sql/check", { body: sql, parameters })).statements;
}
