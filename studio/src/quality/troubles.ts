// Finds all that is failing or late.

import { isSamePath, showAll } from "../api/assets";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { duration, secondsSince } from "../data/format";
import { secondsOf } from "../data/types";
import { loadLag, loadPipes, waitingText } from "../loading/Pipes";
import { loadSyncs } from "../loading/Syncs";
import { asError } from "../state/useLoad";
import { loadTasks } from "../tasks/definition";
import { loadAlerts } from "./Alerts";
import { loadRules } from "./Rules";

export interface Trouble {
  readonly type: string;
  readonly path: quote.Path;
  readonly state: string;
  readonly detail: string;
}

type Finder = (signal: AbortSignal) => Promise<Trouble[]>;

const GRACE_SECONDS = 60;
const UNIT_SECONDS: Readonly<Record<string, number>> = {
  SECOND: 1,
  MINUTE: 60,
  HOUR: 3600,
  DAY: 86_400,
  WEEK: 604_800,
};
const USUAL_SYNC_SECONDS: Readonly<Record<string, number>> = { CDC: 0, INCREMENTAL: 60, FULL: 3600 };

function secondsOfInterval(text: string): number {
  const [count, unit = ""] = text.split(" ");
  return Number(count) * (UNIT_SECONDS[unit] ?? Number.NaN);
}

/** Something is late once it has missed its time by a whole interval and a minute. */
function isLate(ageSeconds: number, intervalSeconds: number): boolean {
  return ageSeconds > 2 * intervalSeconds + GRACE_SECONDS;
}

/** The tasks whose last attempt that came to a result has failed. An earlier task of the same name does not count. */
const LAST_FAILURES = `SELECT catalog_name, schema_name, name, error FROM (
    FROM (FROM lakebed_system.tasks.runs QUALIFY object_id = first_value(object_id)
      OVER (PARTITION BY catalog_name, schema_name, name ORDER BY coalesce(end_time, start_time) DESC))
    WHERE state IN ('SUCCEEDED', 'FAILED') QUALIFY row_number() OVER (PARTITION BY object_id ORDER BY end_time DESC) = 1)
  WHERE state = 'FAILED'`;

/** A failure lasts until the task succeeds, whatever runs are skipped or still going. */
const failingTasks: Finder = async (signal) => {
  const failures = await query<"catalog_name" | "schema_name" | "name" | "error">(LAST_FAILURES, signal);
  return (await loadTasks(signal)).flatMap(({ path, last_state, error_message }) => {
    const earlier = failures.find((run) => isSamePath([run.catalog_name, run.schema_name, run.name], path));
    const hasFailed =
      last_state.includes("FAILED") || error_message || (earlier && !["", "SUCCEEDED"].includes(last_state));
    const state = last_state === "UPSTREAM_FAILED" ? last_state : "FAILED";
    return hasFailed ? [{ type: "task", path, state, detail: error_message || (earlier?.error ?? "") }] : [];
  });
};

const lateTasks: Finder = async (signal) => {
  const overdue = await query<"catalog_name" | "schema_name" | "name" | "scheduled_time">(
    `SELECT catalog_name, schema_name, name, scheduled_time FROM lakebed_system.tasks.runs r WHERE state IN ('RUNNING', 'WAITING')
      AND EXISTS (FROM lakebed_system.tasks.runs s WHERE s.object_id = r.object_id AND s.state = 'SKIPPED' AND s.scheduled_time > r.scheduled_time)`,
    signal,
  );
  return overdue.map((run) => ({
    type: "task",
    path: [run.catalog_name, run.schema_name, run.name],
    state: "LATE",
    detail: "Its run was still going when the next was due.",
  }));
};

const rules: Finder = async (signal) =>
  (await loadRules(signal))
    .filter((rule) => rule.state === "ACTIVE" && ["FAILED", "WARNED", "ERROR"].includes(rule.last_state))
    .map((rule) => ({ type: "quality rule", path: rule.path, state: rule.last_state, detail: rule.error_message }));

const alerts: Finder = async (signal) =>
  (await loadAlerts(signal))
    .filter((alert) => alert.is_firing === "true" || alert.error_message)
    .map((alert) => ({
      type: "alert",
      path: alert.path,
      state: alert.is_firing === "true" ? "FIRING" : "FAILING",
      detail: alert.error_message || alert.watches,
    }));

const syncs: Finder = async (signal) => {
  const found = (await loadSyncs(signal)).map(
    async ({ path, state, mode, lag_seconds, error_message }): Promise<Trouble[]> => {
      if (error_message) {
        return [{ type: "sync", path, state, detail: error_message }];
      }
      if (state === "PAUSED" || !isLate(Number(lag_seconds), 0)) {
        return [];
      }
      const [created] = await query<"statement">(`SHOW CREATE SYNC ${quote.path(path)}`, signal);
      const [, schedule] = / SCHEDULE = '(\d+ \w+)'/.exec(created?.statement ?? "") ?? [];
      const interval = schedule ? secondsOfInterval(schedule) : (USUAL_SYNC_SECONDS[mode.split(" ")[0] ?? ""] ?? 0);
      return isLate(Number(lag_seconds), interval)
        ? [{ type: "sync", path, state: "LATE", detail: `It is ${duration(lag_seconds)} behind.` }]
        : [];
    },
  );
  return (await Promise.all(found)).flat();
};

const pipes: Finder = async (signal) => {
  const found = (await loadPipes(signal)).map(async ({ path, state, error_message }): Promise<Trouble[]> => {
    if (error_message || state !== "RUNNING") {
      return error_message ? [{ type: "pipe", path, state, detail: error_message }] : [];
    }
    const lag = await loadLag(path, signal);
    const aside =
      Number(lag.files_set_aside) > 0
        ? [{ type: "pipe", path, state: "FAILING", detail: `Files that it could not load: ${lag.files_set_aside}.` }]
        : [];
    const detail = `${waitingText(lag)} waiting, for up to ${duration(lag.lag_seconds)}.`;
    return isLate(Number(lag.lag_seconds), GRACE_SECONDS)
      ? [...aside, { type: "pipe", path, state: "LATE", detail }]
      : aside;
  });
  return (await Promise.all(found)).flat();
};

function derivedTables(type: string): Finder {
  return async (signal) => {
    const tables = await showAll<"refresh_interval" | "state" | "is_fresh" | "last_refresh">(
      `${type.toUpperCase()}S`,
      type,
      signal,
    );
    const sql = "SHOW DYNAMIC TABLE REFRESH HISTORY WHERE state = 'FAILED'";
    const failures =
      tables.length > 0
        ? await query<"catalog_name" | "schema_name" | "name" | "end_time" | "error_message">(sql, signal)
        : [];
    return tables.flatMap(({ path, state, is_fresh, last_refresh, refresh_interval }) => {
      // The last refresh is the last attempt, whatever came of it.
      const failure = failures.find(
        (own) =>
          isSamePath([own.catalog_name, own.schema_name, own.name], path) &&
          secondsOf(own.end_time) >= secondsOf(last_refresh),
      );
      if (failure) {
        return [{ type, path, state: "FAILED", detail: failure.error_message }];
      }
      const age = secondsSince(last_refresh);
      const isBehind = state === "ACTIVE" && is_fresh === "false" && isLate(age, secondsOfInterval(refresh_interval));
      return isBehind ? [{ type, path, state: "LATE", detail: `It was last refreshed ${duration(age)} ago.` }] : [];
    });
  };
}

const streams: Finder = async (signal) =>
  (await showAll<"state">("STREAMS", "stream", signal))
    .filter(({ state }) => state === "STALE")
    .map(({ path, state }) => ({
      type: "stream",
      path,
      state,
      detail: "It has lost changes, and must be created again.",
    }));

const FINDERS: Readonly<Record<string, Finder>> = {
  tasks: failingTasks,
  "running tasks": lateTasks,
  "quality rules": rules,
  alerts,
  syncs,
  pipes,
  "dynamic tables": derivedTables("dynamic table"),
  "materialized views": derivedTables("materialized view"),
  streams,
};

/** A kind of thing that could not be looked at is named in `unknown`, so that it never passes for healthy. */
export async function findTroubles(signal: AbortSignal): Promise<{ troubles: Trouble[]; unknown: string[] }> {
  const unknown: string[] = [];
  const found = Object.entries(FINDERS).map(([kind, find]) =>
    find(signal).catch((cause: unknown) => {
      unknown.push(`The ${kind} could not be checked: ${asError(cause).message}`);
      return [];
    }),
  );
  return { troubles: (await Promise.all(found)).flat(), unknown };
}
