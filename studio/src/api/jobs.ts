import * as quote from "./quoting";
import { type Entry, PAGE_QUERY_MARK } from "./sql";

const COLUMNS = [
  "job_id",
  "status",
  "vcluster",
  "user_name",
  "start_time",
  "queued_seconds",
  "running_seconds",
  "row_count",
  "statement",
  "error",
] as const;

export type Job = Entry<(typeof COLUMNS)[number]>;

/** The console's own jobs are the queries that fill its pages, and the files that it keeps in the user's volume. */
export const IS_NO_PAGE_QUERY = `NOT (starts_with(coalesce(statement, ''), ${quote.text(PAGE_QUERY_MARK)})
    OR regexp_like(coalesce(statement, ''), '^(PUT|REMOVE) studio/'))`;

/** The newest jobs that meet all `conditions`. A job reaches the table seconds after its end, so SHOW JOBS adds the latest. */
export function jobsQuery(conditions: readonly string[], limit: number): string {
  const columns = COLUMNS.join(", ");
  return quote.clauses(
    `FROM (SELECT ${columns} FROM (SHOW JOBS) UNION ALL SELECT ${columns} FROM lakebed_system.compute.jobs)`,
    `WHERE ${conditions.join(" AND ")}`,
    "QUALIFY row_number() OVER (PARTITION BY job_id ORDER BY status IN ('RUNNING', 'QUEUED')) = 1",
    `ORDER BY start_time DESC LIMIT ${limit}`,
  );
}
