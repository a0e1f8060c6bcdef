import { History as HistoryIcon } from "lucide-react";
import type { ReactNode } from "react";
import { useAssets } from "../api/assets";
import { IS_NO_PAGE_QUERY, type Job, jobsQuery } from "../api/jobs";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { count, duration } from "../data/format";
import { useParameter } from "../state/router";
import { useLoad, useSettled } from "../state/useLoad";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { Badge, LoadedTable, Time } from "../ui/Table";
import { Reopen } from "./Reopen";

const MAX_STATEMENTS = 500;

export function History(): ReactNode {
  const [search, setSearch] = useParameter("search");
  const { value: assets } = useAssets();
  const words = useSettled(search).split(/\s+/).filter(Boolean);
  const matches = words.map((word) => `contains(lower(statement), lower(${quote.text(word)}))`);
  const sql = jobsQuery(["user_name = current_user", IS_NO_PAGE_QUERY, ...matches], MAX_STATEMENTS);
  const load = useLoad(sql, (signal) => query<keyof Job>(sql, signal));
  return (
    <Page
      title="History"
      actions={
        <input
          type="search"
          aria-label="Search the history"
          placeholder="Search your statements"
          value={search}
          onChange={(event) => setSearch(event.target.value)}
        />
      }
    >
      <LoadedTable
        label="History"
        load={load}
        empty={
          <Empty icon={HistoryIcon} title={search ? "No statement has these words" : "You have run nothing yet"}>
            The history has your statements of the last 30 days, from every client.
          </Empty>
        }
        columns={[
          { label: "Started", cell: (job) => <Time time={job.start_time} /> },
          { label: "Status", cell: (job) => <Badge state={job.status} /> },
          {
            label: "Statement",
            kind: "code",
            cell: (job) => <span title={job.error || job.statement}>{job.statement}</span>,
          },
          { label: "Time", kind: "number", cell: (job) => duration(job.running_seconds) },
          { label: "Rows", kind: "number", cell: (job) => count(job.row_count) },
          {
            label: "Actions",
            kind: "buttons",
            cell: (job) => <Reopen statement={job.statement} assets={assets} />,
          },
        ]}
      />
      {load.value?.length === MAX_STATEMENTS && (
        <small>These are the newest {MAX_STATEMENTS}. Search to find earlier ones.</small>
      )}
    </Page>
  );
}
