import { Cpu } from "lucide-react";
import type { ReactNode } from "react";
import { IS_NO_PAGE_QUERY, type Job, jobsQuery } from "../api/jobs";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { count, duration } from "../data/format";
import { useLoad } from "../state/useLoad";
import { Action } from "../ui/Action";
import { Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { Badge, LoadedTable, type TableColumn, Time } from "../ui/Table";

const IS_ACTIVE = "status IN ('RUNNING', 'QUEUED')";
// The queries that fill this page are jobs too, and are left out unless they take long.
const ACTIVE = `FROM (SHOW JOBS) WHERE ${IS_ACTIVE} AND (${IS_NO_PAGE_QUERY} OR running_seconds > 2) ORDER BY start_time`;
const ENDED = jobsQuery([`NOT ${IS_ACTIVE}`, IS_NO_PAGE_QUERY], 200);

const COLUMNS: readonly TableColumn<Job>[] = [
  { label: "Started", cell: (job) => <Time time={job.start_time} /> },
  { label: "Status", cell: (job) => <Badge state={job.status} /> },
  { label: "User", cell: (job) => job.user_name },
  { label: "Cluster", cell: (job) => job.vcluster },
  { label: "Statement", kind: "code", cell: (job) => <span title={job.error || job.statement}>{job.statement}</span> },
  { label: "Queued", kind: "number", cell: (job) => duration(job.queued_seconds) },
  { label: "Ran", kind: "number", cell: (job) => duration(job.running_seconds) },
];

export function Jobs(): ReactNode {
  const cancel = (job: Job): ReactNode => (
    <Action
      label="Cancel"
      look="danger"
      title="Cancel this job?"
      verb="Cancel the job"
      description="It fails, and commits nothing."
      sql={() => `CANCEL JOB ${quote.text(job.job_id)}`}
    />
  );
  return (
    <>
      <Section title="Running and queued">
        <LoadedTable
          label="Running and queued jobs"
          load={useLoad(ACTIVE, (signal) => query<keyof Job>(ACTIVE, signal), 2)}
          keyOf={(job) => job.job_id}
          empty={<Empty icon={Cpu} title="Nothing is running" />}
          columns={[...COLUMNS, { label: "Actions", kind: "buttons", cell: cancel }]}
        />
      </Section>
      <Section title="The latest that have ended">
        <LoadedTable
          label="Ended jobs"
          load={useLoad(ENDED, (signal) => query<keyof Job>(ENDED, signal), 5)}
          empty={<Empty title="No job has run in the last 30 days" />}
          columns={[...COLUMNS, { label: "Rows", kind: "number", cell: (job) => count(job.row_count) }]}
        />
      </Section>
    </>
  );
}
