// A task as the editor holds it, and the SQL that stores it.

import { type Facts, type Listed, showAll } from "../api/assets";
import * as quote from "../api/quoting";

export type ListedTask = Listed<
  "state" | "schedule" | "next_time" | "after" | "last_state" | "last_time" | "error_message"
>;

export function loadTasks(signal?: AbortSignal): Promise<ListedTask[]> {
  return showAll("TASKS", "task", signal);
}

/** A predecessor that the user may not see has a path of one part. */
export function predecessorsOf(after: string): quote.Path[] {
  return quote.parsePaths(after);
}

export interface Definition {
  readonly language: string;
  readonly body: string;
  readonly schedule: string;
  readonly after: readonly quote.Path[];
  readonly condition: string;
  readonly retries: string;
  readonly timeout: string;
  readonly comment: string;
  readonly timeZone: string;
  /** The catalog and the schema of its unqualified names. */
  readonly place: quote.Path;
  readonly properties: ReadonlyMap<string, string>;
}

export function definitionOf(facts: Facts): Definition {
  const fact = (name: string): string => facts.get(name) ?? "";
  const properties = [...facts].filter(([name]) => name.startsWith("property "));
  return {
    language: fact("language"),
    body: fact("definition"),
    schedule: fact("schedule"),
    after: predecessorsOf(fact("after")),
    condition: fact("condition"),
    retries: fact("retries"),
    timeout: fact("timeout"),
    comment: fact("comment"),
    timeZone: fact("time zone"),
    place: [fact("runs in catalog"), fact("runs in schema")],
    properties: new Map(properties.map(([name, value]) => [name.slice("property ".length), value])),
  };
}

/** People write a cron expression without the words that SQL wants before it. */
export function scheduleText(typed: string): string {
  const text = typed.trim();
  return text.split(/\s+/).length > 2 && !/^using\s/i.test(text) ? `USING CRON ${text}` : text;
}

/** A task keeps the schema and the time zone of the session that stores it, and is suspended afterwards.
 * SUSPEND still makes a difference, as EXECUTE TASK then skips it. */
export function scriptOf(path: quote.Path, task: Definition, replaces: boolean, then?: "RESUME" | "SUSPEND"): string {
  const properties = [...task.properties]
    .filter(([name, value]) => value || name !== "vcluster")
    .map(([name, value]) => `${quote.text(name)} = ${quote.text(value)}`);
  const creation = quote.clauses(
    `CREATE ${replaces ? "OR REPLACE " : ""}TASK ${quote.path(path)}`,
    task.schedule.trim() && `SCHEDULE = ${quote.text(scheduleText(task.schedule))}`,
    task.after.length > 0 && `AFTER ${task.after.map(quote.path).join(", ")}`,
    task.condition.trim() && `WHEN ${task.condition.trim()}`,
    task.retries && `RETRIES = ${quote.number(task.retries)}`,
    task.timeout.trim() && `TIMEOUT = ${quote.text(task.timeout.trim())}`,
    `LANGUAGE ${task.language}`,
    task.comment && `COMMENT ${quote.text(task.comment)}`,
    properties.length > 0 && `PROPERTIES (${properties.join(", ")})`,
    `AS ${/\$\$|\$$/.test(task.body) ? quote.text(task.body) : `$$${task.body}$$`}`,
  );
  const changes = then ? ["BEGIN", creation, `ALTER TASK ${quote.path(path)} ${then}`, "COMMIT"] : [creation];
  return [
    `USE SCHEMA ${quote.path(task.place)}`,
    `SET timezone = ${quote.text(task.timeZone.trim())}`,
    ...changes,
  ].join(";\n");
}
