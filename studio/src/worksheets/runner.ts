// Runs the statements of a worksheet, in a session that it keeps for its settings and transactions.

import { ApiError, checked, type ErrorBody, hasKind, inWorkspace, request, requestJson, send } from "../api/http";
import * as quote from "../api/quoting";
import { type Result, readResult } from "../api/results";
import { type CheckedStatement, check, PAGE_QUERY_MARK } from "../api/sql";
import { Store } from "../state/store";
import { asError, reloadAll } from "../state/useLoad";
import type { Content, Sheet } from "./sheets";

const POLL_MILLISECONDS = 250;
const SESSION_ENDED = "the session has ended";

export interface Outcome {
  readonly id: number;
  readonly statement: CheckedStatement;
  readonly seconds: number;
  readonly result?: Result;
  readonly error?: Error;
}

export interface RunState {
  readonly phase: "idle" | "running" | "cancelling";
  /** Those of the last run's statements, up to the first that has failed. */
  readonly outcomes: readonly Outcome[];
  /** How many statements the last run had. */
  readonly total: number;
  readonly rowsRead: number;
  readonly isInTransaction: boolean;
}

let lastOutcomeId = 0;

function workspaceOfConsole(): string {
  return inWorkspace().workspace ?? "default";
}

export class Runner {
  readonly state = new Store<RunState>({ phase: "idle", outcomes: [], total: 0, rowsRead: 0, isInTransaction: false });
  private session?: string;

  constructor(private readonly sheet: Sheet) {}

  /** The parameters of a new session on the worksheet's branch, and in its catalog and schema. */
  private start(): Record<string, string> {
    const { place: [catalog, schema] = [], workspace = workspaceOfConsole(), branch } = this.sheet.state.get();
    return { workspace, ...(branch ? { branch } : {}), ...(catalog && schema ? { catalog, schema } : {}) };
  }

  private async open(): Promise<string> {
    this.session ??= (await requestJson<{ session: string }>("sessions", { parameters: this.start() })).session;
    return this.session;
  }

  /** Ends the session, which rolls back its transaction. */
  close(): void {
    if (this.session) {
      send(`sessions/${this.session}`, { method: "DELETE", keepalive: true }).catch(() => undefined);
    }
    this.session = undefined;
    this.state.patch({ isInTransaction: false });
  }

  /** The statements of `sql` with their errors and columns, as the session would see them. */
  async examine(sql: string): Promise<CheckedStatement[]> {
    // To learn the columns of these, the server has to read their tables. And a session does one thing at a time.
    if (/\b(summarize|pivot)\b/i.test(sql) || this.state.get().phase !== "idle") {
      return check(sql, inWorkspace());
    }
    return check(sql, { bind: "true", ...(this.session ? { session: this.session } : this.start()) });
  }

  private async execute(sql: string, onRows?: (result: Result) => void): Promise<Result> {
    const response = await send("sql", { body: sql, parameters: { session: await this.open() } });
    const transaction = response.headers.get("lakebed-transaction");
    if (transaction) {
      this.state.patch({ isInTransaction: transaction === "open" });
    }
    return readResult(await checked(response), onRows).catch((cause: unknown) => this.failWithReason(cause));
  }

  /** A browser drops the last bytes of a result that breaks off, which say why. The session still knows. */
  private async failWithReason(cause: unknown): Promise<never> {
    const { error } = await requestJson<{ error: ErrorBody | null }>(`sessions/${this.session}`, { method: "GET" });
    throw error ? new ApiError(error) : cause;
  }

  /** A statement never runs in a new session unnoticed, as it may depend on a setting or a transaction of the old one. */
  private explained(cause: unknown): Error {
    const error = asError(cause);
    if (!hasKind(error, "NotFound") || !error.message.startsWith(SESSION_ENDED)) {
      return error;
    }
    const lost = this.state.get().isInTransaction ? "Its transaction was rolled back, and its" : "Its";
    this.close();
    const message = `The session has ended, so this statement was not run. ${lost} settings and temporary tables are gone. The next run starts a new session.`;
    return new ApiError({ message, kind: "Expired" });
  }

  /** A statement that has not begun misses a cancellation, so that is repeated. */
  private async poll(): Promise<void> {
    const path = `sessions/${this.session}`;
    if (this.session && this.state.get().phase === "cancelling") {
      await request(`${path}/cancel`);
    } else if (this.session) {
      this.state.patch({ rowsRead: (await requestJson<{ rows_read: number }>(path, { method: "GET" })).rows_read });
    }
  }

  private async runOne(statement: CheckedStatement): Promise<boolean> {
    lastOutcomeId += 1;
    const [id, earlier, start] = [lastOutcomeId, this.state.get().outcomes, performance.now()];
    const report = (part: Partial<Outcome>): void =>
      this.state.patch({
        outcomes: [...earlier, { id, statement, seconds: (performance.now() - start) / 1000, ...part }],
      });
    report({});
    try {
      report({ result: await this.execute(statement.text, (result) => report({ result })) });
      return true;
    } catch (cause) {
      report({ error: this.explained(cause) });
      return false;
    }
  }

  private async notePlace(): Promise<void> {
    const sql =
      "SELECT current_catalog(), current_schema(), name, nullif(current_branch(), 'main') FROM (SHOW WORKSPACES) WHERE CAST(is_current AS BOOLEAN)";
    const result = await this.execute(`${PAGE_QUERY_MARK} ${sql}`);
    const [catalog, schema, current, currentBranch] = result.kind === "rows" ? result.rows.row(0) : [];
    const workspace = !current || current === workspaceOfConsole() ? undefined : current;
    const branch = currentBranch ?? undefined;
    const { place = ["default", "default"], ...before } = this.sheet.state.get();
    const hasMoved = workspace !== before.workspace || branch !== before.branch;
    if (catalog && schema && (hasMoved || quote.path([catalog, schema]) !== quote.path(place))) {
      this.sheet.edit({ place: [catalog, schema], workspace, branch });
    }
  }

  /** Runs the statements that `choose` takes from those of `sql`, up to the first that fails. */
  async run(sql: string, choose = (all: CheckedStatement[]): CheckedStatement[] => all): Promise<void> {
    if (this.state.get().phase !== "idle") {
      return;
    }
    this.state.patch({ phase: "running", outcomes: [], total: 0, rowsRead: 0 });
    const timer = setInterval(() => this.poll().catch(() => undefined), POLL_MILLISECONDS);
    let statements: CheckedStatement[] = [];
    try {
      statements = choose(await check(sql, inWorkspace()));
      this.state.patch({ total: statements.length });
      for (const statement of statements) {
        if (this.state.get().phase === "cancelling" || !(await this.runOne(statement))) {
          break;
        }
      }
    } catch (cause) {
      this.state.patch({ outcomes: [{ id: 0, statement: { text: "" }, seconds: 0, error: asError(cause) }] });
    }
    clearInterval(timer);
    if (this.session && statements.some(({ only_reads }) => only_reads === false)) {
      await this.notePlace().catch(() => undefined);
      reloadAll();
    }
    this.state.patch({ phase: "idle" });
  }

  /** The run goes on until the server says how it has ended, since a change may just have been committed. */
  cancel(): void {
    if (this.state.get().phase === "running") {
      this.state.patch({ phase: "cancelling" });
      this.poll().catch(() => undefined);
    }
  }

  /** Changes where the worksheet works. `sql` does the same in its session, if it has one. */
  private async move(sql: string, changes: Partial<Content>): Promise<void> {
    if (this.session) {
      await this.execute(sql).catch((cause: unknown) => Promise.reject(this.explained(cause)));
    }
    this.sheet.edit(changes);
  }

  /** Makes `place` the catalog and the schema of unqualified names. */
  moveTo(place: quote.Path): Promise<void> {
    return this.move(`USE SCHEMA ${quote.path(place)}`, { place });
  }

  leaveBranch(): Promise<void> {
    return this.move("USE BRANCH main", { branch: undefined });
  }

  /** All rows of a query as CSV. It runs again, in the same session. */
  async wholeCsv(sql: string): Promise<Blob> {
    return (await request("sql", { body: sql, parameters: { session: this.session ?? "", format: "csv" } })).blob();
  }
}

const runners = new Map<Sheet, Runner>();

/** A worksheet keeps its session and its result while the user looks at other pages. */
export function runnerOf(sheet: Sheet): Runner {
  const runner = runners.get(sheet) ?? new Runner(sheet);
  runners.set(sheet, runner);
  return runner;
}

export function forgetRunner(sheet: Sheet): void {
  runners.get(sheet)?.close();
  runners.delete(sheet);
}

addEventListener("beforeunload", (event) => {
  if ([...runners.values()].some(({ state }) => state.get().isInTransaction || state.get().phase === "running")) {
    event.preventDefault();
  }
});
// A page that the browser keeps for its Back button keeps its sessions too.
addEventListener("pagehide", (event) => {
  for (const runner of event.persisted ? [] : runners.values()) {
    runner.close();
  }
});
