import { Bell, Plus } from "lucide-react";
import type { ReactNode } from "react";
import { type Listed, ofTypes, showAll, useAssets } from "../api/assets";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { NewConnection, useConnections } from "../loading/NewConnection";
import { useLoad } from "../state/useLoad";
import { scheduleText } from "../tasks/definition";
import { Action, Drop, SuspendOrResume } from "../ui/Action";
import { shortName } from "../ui/AssetLink";
import { newPath, schemaField } from "../ui/choices";
import type { Field, Values } from "../ui/Fields";
import { Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { Badge, LoadedTable, Time } from "../ui/Table";

const WATCHED_TYPES = ["task", "quality rule", "sync", "pipe", "dynamic table", "materialized view"];
const EVENTS = "FROM lakebed_system.tasks.alerts ORDER BY time DESC LIMIT 200";

export function loadAlerts(
  signal?: AbortSignal,
): Promise<Listed<"state" | "watches" | "is_firing" | "error_message">[]> {
  return showAll("ALERTS", "alert", signal);
}

function NewAlert(): ReactNode {
  const { value: assets } = useAssets();
  const { value: receivers } = useConnections("alerts");
  const subjects = ofTypes(assets, ...WATCHED_TYPES).map(
    ({ type, path }) => [`ON ${type.toUpperCase()} ${quote.path(path)}`, `${type} ${shortName(path)}`] as const,
  );
  const ofQuery: Field[] = [
    { name: "query", label: "Query", kind: "lines" },
    { name: "schedule", label: "Schedule", initial: "10 minutes" },
  ];
  const fields = (typed: Partial<Values>): Field[] => [
    { name: "name", label: "Name" },
    schemaField(assets),
    { name: "subject", label: "Watch", options: [...subjects, ["query", "a query, which fires if it gives rows"]] },
    { name: "connection", label: "Notify", options: (receivers ?? []).map(({ name }) => name) },
    ...(typed.subject === "query" || subjects.length === 0 ? ofQuery : []),
  ];
  const sql = ({ subject, connection = "", query = "", schedule = "", ...rest }: Values): string =>
    quote.clauses(
      `CREATE ALERT ${quote.path(newPath(rest))}`,
      subject === "query" ? `WHEN ${quote.bracketed(query)} SCHEDULE = ${quote.text(scheduleText(schedule))}` : subject,
      `NOTIFY CONNECTION ${quote.name(connection)}`,
    );
  return receivers?.length === 0 ? (
    <NewConnection purpose="alerts" label="Set up a receiver" />
  ) : (
    <Action label="New alert" icon={Plus} look="primary" title="New alert" verb="Create" fields={fields} sql={sql} />
  );
}

export function Alerts(): ReactNode {
  return (
    <>
      <Section title="Alerts" actions={<NewAlert />}>
        <LoadedTable
          label="Alerts"
          load={useLoad("alerts", loadAlerts, 5)}
          keyOf={({ path }) => quote.path(path)}
          empty={
            <Empty icon={Bell} title="There are no alerts">
              An alert tells a webhook or a mail address when something starts to fail, and when it recovers.
            </Empty>
          }
          columns={[
            { label: "Name", cell: ({ path }) => <strong>{shortName(path)}</strong> },
            {
              label: "State",
              cell: ({ state, is_firing }) => (
                <Badge state={state === "ACTIVE" ? (is_firing === "true" ? "FIRING" : "QUIET") : state} />
              ),
            },
            { label: "Watches", kind: "code", cell: ({ watches }) => <span title={watches}>{watches}</span> },
            { label: "Delivery", kind: "long", cell: (alert) => alert.error_message },
            {
              label: "Actions",
              kind: "buttons",
              cell: ({ path, name, state }) => (
                <>
                  <SuspendOrResume object={`ALERT ${quote.path(path)}`} isSuspended={state === "SUSPENDED"} />
                  <Drop kind="alert" name={name} quoted={quote.path(path)} />
                </>
              ),
            },
          ]}
        />
      </Section>
      <Section title="The latest events">
        <LoadedTable
          label="Events"
          load={useLoad(EVENTS, (signal) => query<"name" | "event" | "time" | "message" | "error">(EVENTS, signal), 5)}
          empty={<Empty title="No alert has fired in the last 30 days" />}
          columns={[
            { label: "Time", cell: ({ time }) => <Time time={time} /> },
            { label: "Alert", cell: ({ name }) => name },
            { label: "Event", cell: ({ event }) => <Badge state={event} /> },
            { label: "Message", kind: "long", cell: ({ message, error }) => error || message },
          ]}
        />
      </Section>
    </>
  );
}
