// What has been used, and what that costs.

import { Receipt } from "lucide-react";
import type { ReactNode } from "react";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { useLoad } from "../state/useLoad";
import { Action } from "../ui/Action";
import { Figures, Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { LoadedTable } from "../ui/Table";
import { TimeChart } from "../ui/TimeChart";

const RECENT = "lakebed_system.compute.usage WHERE kind = 'compute' AND start_time > now() - INTERVAL 30 DAY";
const BY_HOUR = `SELECT start_time, sum(cru_hours) AS cru_hours FROM ${RECENT} GROUP BY 1`;
const BY_USER = `SELECT user_name, vcluster, sum(cru_hours) AS cru_hours, sum(cost) AS cost FROM ${RECENT} GROUP BY ALL ORDER BY cru_hours DESC`;

/** These figures are doubles, whose digits are in the tooltip. */
function Amount({ text, unit = "" }: { text: string; unit?: string }): ReactNode {
  const value = Number(text);
  const rounded = value.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
  return text && <span title={text}>{`${value > 0 && value < 0.005 ? "< 0.01" : rounded} ${unit}`}</span>;
}

export function Usage(): ReactNode {
  const { value: hours = [] } = useLoad(BY_HOUR, (signal) => query<"start_time" | "cru_hours">(BY_HOUR, signal), 60);
  return (
    <Section title="Computing in the last 30 days">
      <p>A CRU is one thread with its share of memory. A cluster uses its CRUs for as long as it is not suspended.</p>
      <TimeChart label="CRU hours" points={hours.map((hour) => [hour.start_time, hour.cru_hours])} />
      <LoadedTable
        label="Usage"
        load={useLoad(BY_USER, (signal) => query<"user_name" | "vcluster" | "cru_hours" | "cost">(BY_USER, signal), 60)}
        empty={<Empty title="No usage has been recorded yet" />}
        columns={[
          { label: "User", cell: (row) => row.user_name || <span className="muted">idle</span> },
          { label: "Cluster", cell: (row) => row.vcluster },
          {
            label: "CRU hours",
            kind: "number",
            cell: (row) => <Amount text={row.cru_hours} />,
          },
          { label: "Cost", kind: "number", cell: (row) => <Amount text={row.cost} /> },
        ]}
      />
    </Section>
  );
}

export function Bill(): ReactNode {
  const load = useLoad(
    "bill",
    (signal) =>
      query<"month" | "instance" | "workspace" | "vcluster" | "cru_hours" | "gb_months" | "cost" | "currency">(
        "SHOW BILL",
        signal,
      ),
    60,
  );
  const rows = load.value ?? [];
  const months = [...new Set(rows.map(({ month }) => month))].sort().reverse().slice(0, 4);
  const totalOf = (month: string): ReactNode => {
    const total = rows.filter((row) => row.month === month).reduce((sum, { cost }) => sum + Number(cost), 0);
    return <Amount text={String(total)} unit={rows[0]?.currency} />;
  };
  const prices = (
    <Action
      label="Set prices"
      title="Prices"
      verb="Save"
      description="The whole bill is worked out at these prices, past months too."
      fields={[
        { name: "cru", label: "A CRU for an hour" },
        { name: "storage", label: "A gigabyte for a month" },
        { name: "currency", label: "Currency", initial: load.value?.[0]?.currency },
      ]}
      sql={({ cru, storage, currency }) =>
        `ALTER ACCOUNT SET CRU_HOUR_PRICE = ${quote.number(cru)} GB_MONTH_PRICE = ${quote.number(storage)} CURRENCY = ${quote.text(currency)}`
      }
    />
  );
  return (
    <Section title="The bill" actions={load.value && prices}>
      <Figures figures={Object.fromEntries(months.map((month) => [month.slice(0, 7), totalOf(month)]))} />
      <LoadedTable
        label="Bill"
        load={load}
        empty={<Empty icon={Receipt} title="Nothing has been used yet" />}
        columns={[
          { label: "Month", cell: (row) => row.month.slice(0, 7) },
          { label: "Instance", cell: (row) => row.instance },
          { label: "Workspace", cell: (row) => row.workspace || (row.vcluster && <span className="muted">idle</span>) },
          { label: "For", cell: (row) => (row.vcluster ? `cluster ${row.vcluster}` : "storage") },
          { label: "CRU hours", kind: "number", cell: (row) => row.vcluster && <Amount text={row.cru_hours} /> },
          { label: "GB months", kind: "number", cell: (row) => !row.vcluster && <Amount text={row.gb_months} /> },
          {
            label: "Cost",
            kind: "number",
            cell: (row) => <Amount text={row.cost} unit={row.currency} />,
          },
        ]}
      />
    </Section>
  );
}
