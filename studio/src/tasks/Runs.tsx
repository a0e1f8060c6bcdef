import { type ReactNode, useState } from "react";
import { isAbout } from "../api/assets";
import * as quote from "../api/quoting";
import { type Entry, query } from "../api/sql";
import { count, duration } from "../data/format";
import { secondsOf } from "../data/types";
import { useLoad } from "../state/useLoad";
import { Action } from "../ui/Action";
import { AssetLink } from "../ui/AssetLink";
import { Code } from "../ui/Code";
import { Dialog } from "../ui/Dialog";
import { Empty, Failure } from "../ui/States";
import { Badge, LoadedTable, Time } from "../ui/Table";

const MAX_RUNS = 500;

type Run = Entry<
  | "catalog_name"
  | "schema_name"
  | "name"
  | "state"
  | "scheduled_time"
  | "start_time"
  | "end_time"
  | "attempt"
  | "trigger"
  | "row_count"
  | "error"
  | "log"
  | "run_id"
>;

function pathOf(run: Run): quote.Path {
  return [run.catalog_name, run.schema_name, run.name];
}

/** The runs of all tasks, or of one. */
export function Runs({ path }: { path?: quote.Path }): ReactNode {
  const sql = quote.clauses(
    "FROM lakebed_system.tasks.runs",
    path && `WHERE ${isAbout(path)}`,
    `ORDER BY coalesce(start_time, end_time) DESC, attempt DESC LIMIT ${MAX_RUNS}`,
  );
  const load = useLoad(sql, (signal) => query<keyof Run>(sql, signal), 3);
  const [open, setOpen] = useState<Run>();
  return (
    <>
      <LoadedTable
        label="Runs"
        load={load}
        keyOf={(run) => JSON.stringify([run.run_id, pathOf(run), run.attempt, run.start_time])}
        empty={
          <Empty title="There are no runs that you may see">
            The runs of a task are kept for 30 days, and seeing them takes READ METADATA on it.
          </Empty>
        }
        columns={[
          ...(path ? [] : [{ label: "Task", cell: (run: Run) => <AssetLink path={pathOf(run)} type="task" /> }]),
          { label: "Scheduled for", cell: (run) => <Time time={run.scheduled_time} /> },
          { label: "State", cell: (run) => <Badge state={run.state} /> },
          { label: "Trigger", cell: (run) => run.trigger.toLowerCase() },
          { label: "Attempt", kind: "number", cell: (run) => run.attempt },
          {
            label: "Time",
            kind: "number",
            cell: (run) =>
              run.start_time && run.end_time && duration(secondsOf(run.end_time) - secondsOf(run.start_time)),
          },
          { label: "Rows", kind: "number", cell: (run) => count(run.row_count) },
          { label: "Error", kind: "code", cell: (run) => <span>{run.error}</span> },
          {
            label: "Actions",
            kind: "buttons",
            cell: (run) => (
              <>
                {(run.log || run.error) && (
                  <button type="button" onClick={() => setOpen(run)}>
                    Log
                  </button>
                )}
                {path && run.state === "FAILED" && run === load.value?.[0] && (
                  <Action
                    label="Rerun"
                    title="Repeat the last run?"
                    description="The tasks that have failed, and those that they held up, run again for the same time."
                    sql={() => `EXECUTE TASK ${quote.path(path)} RETRY LAST`}
                  />
                )}
              </>
            ),
          },
        ]}
      />
      {load.value?.length === MAX_RUNS && <small>These are the newest {MAX_RUNS}. All are in system.tasks.runs.</small>}
      {open && (
        <Dialog title={`Log of ${open.name}`} shape="wide" onClose={() => setOpen(undefined)}>
          {open.error && <Failure error={open.error} />}
          {open.log && <Code label="Log" text={open.log} />}
        </Dialog>
      )}
    </>
  );
}
