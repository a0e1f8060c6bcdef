import { type ReactNode, useState } from "react";
import { describe, isAbout, lastName } from "../api/assets";
import * as quote from "../api/quoting";
import { type Entry, PAGE_QUERY_MARK, query } from "../api/sql";
import { count } from "../data/format";
import { go, href, Link } from "../state/router";
import { useLoad } from "../state/useLoad";
import { Command, Drop, SuspendOrResume } from "../ui/Action";
import { AssetLink } from "../ui/AssetLink";
import { Code } from "../ui/Code";
import { Dialog } from "../ui/Dialog";
import { QueryGrid } from "../ui/grid/QueryGrid";
import { Figures, Page, Section } from "../ui/Page";
import { Empty, Loaded, Notice } from "../ui/States";
import { Badge, LoadedTable, Time } from "../ui/Table";
import { TimeChart } from "../ui/TimeChart";
import { OpenInWorksheet } from "../worksheets/OpenInWorksheet";

const MAX_RESULTS = 1000;
const MAX_FAILED_ROWS = 1000;

type Check = Entry<"state" | "time" | "rows_checked" | "rows_failed" | "version" | "failed_rows_query" | "error">;

/** The query finds its tables by name, and another table may have got that name since. So its rows are counted first. */
function CountedRows({ script, expected }: { script: string; expected: string }): ReactNode {
  // Within brackets, the text can only be a query.
  const [, setting = "", rows = ""] = /^(SET timezone = '[^']*';\s*)?(.*)$/s.exec(script) ?? [];
  const select = (columns: string): string =>
    `${setting}${setting && PAGE_QUERY_MARK}SELECT ${columns} FROM (${rows}\n)`;
  const load = useLoad(script, (signal) => query<"total">(select("count(*) AS total"), signal));
  return (
    <Loaded load={load}>
      {([found]) =>
        found?.total === expected ? (
          <>
            <p>{count(expected)} failed. They are read as they were when they were checked.</p>
            <QueryGrid
              label="Failed rows"
              sql={`${select("*")} LIMIT ${MAX_FAILED_ROWS}`}
              limit={MAX_FAILED_ROWS}
              empty="No row failed"
            />
            <div className="actions">
              <OpenInWorksheet title="Failed rows" sql={script} />
            </div>
          </>
        ) : (
          <Notice>
            The check has counted {count(expected)}, and its query now gives {count(found?.total ?? "")}. Rows have
            expired since, or another table has got the name.
          </Notice>
        )
      }
    </Loaded>
  );
}

function FailedRows({ check: { failed_rows_query: script, rows_failed } }: { check: Check }): ReactNode {
  if (!script) {
    return (
      <Notice>
        This check has no rows to show. Its test is about the table as a whole, or no query would give exactly the rows
        that it has counted, or you may not read the rule.
      </Notice>
    );
  }
  return <CountedRows script={script} expected={rows_failed} />;
}

function Results({ path }: { path: quote.Path }): ReactNode {
  const sql = `FROM lakebed_system.tasks.quality WHERE ${isAbout(path)} ORDER BY time DESC LIMIT ${MAX_RESULTS}`;
  const load = useLoad(sql, (signal) => query<keyof Check>(sql, signal), 10);
  const [open, setOpen] = useState<Check>();
  return (
    <Section title="Results">
      <TimeChart label="Rows that failed" points={(load.value ?? []).map((check) => [check.time, check.rows_failed])} />
      <LoadedTable
        label="Results"
        load={load}
        empty={<Empty title="There are no results of the last 30 days that you may see" />}
        columns={[
          { label: "Time", cell: (check) => <Time time={check.time} /> },
          { label: "Result", cell: (check) => <Badge state={check.state} /> },
          { label: "Checked", kind: "number", cell: (check) => count(check.rows_checked) },
          { label: "Failed", kind: "number", cell: (check) => count(check.rows_failed) },
          { label: "Version", kind: "number", cell: (check) => check.version },
          { label: "Message", kind: "long", cell: (check) => check.error },
          {
            label: "Actions",
            kind: "buttons",
            cell: (check) =>
              Number(check.rows_failed) > 0 && (
                <button type="button" onClick={() => setOpen(check)}>
                  Failed rows
                </button>
              ),
          },
        ]}
      />
      {open && (
        <Dialog title="The rows that failed" shape="wide" onClose={() => setOpen(undefined)}>
          <FailedRows check={open} />
        </Dialog>
      )}
    </Section>
  );
}

export function RulePage({ path }: { path: quote.Path }): ReactNode {
  const rule = quote.path(path);
  const load = useLoad(rule, (signal) => describe("QUALITY RULE", path, signal), 10);
  const fact = (name: string): string => load.value?.get(name) ?? "";
  const [table] = quote.parsePaths(fact("table_name"));
  const actions = (
    <>
      <SuspendOrResume object={`QUALITY RULE ${rule}`} isSuspended={fact("state") === "SUSPENDED"} />
      <Drop kind="quality rule" name={lastName(path)} quoted={rule} onDone={() => go(href(["quality", "rules"]))} />
      {table && <Command label="Check the table" look="primary" sql={`CHECK TABLE ${quote.path(table)}`} />}
    </>
  );
  return (
    <Page
      title={lastName(path)}
      above={<Link to={href(["quality", "rules"])}>Rules</Link>}
      beside={<Badge state={fact("last_state")} />}
      actions={load.value && actions}
    >
      <Loaded load={load}>
        {() => (
          <>
            <Figures
              figures={{
                Table: table && <AssetLink path={table} type="table" />,
                "Rows that may fail": fact("threshold"),
                Severity: fact("severity").toLowerCase(),
                Schedule: fact("schedule"),
              }}
            />
            {fact("rule") && <Code label="Test" text={fact("rule")} />}
            <Results path={path} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
