import { Plus, Radio } from "lucide-react";
import type { ReactNode } from "react";
import { assetHref, describe, type Listed, lastName, pathOfJoined, showAll, useAssets } from "../api/assets";
import * as quote from "../api/quoting";
import { type Entry, query } from "../api/sql";
import { count, counted, duration } from "../data/format";
import { go, href, Link } from "../state/router";
import { useLoad } from "../state/useLoad";
import { Action, Command, Drop } from "../ui/Action";
import { AssetLink } from "../ui/AssetLink";
import { Code } from "../ui/Code";
import { assetOptions, newPath, schemaField } from "../ui/choices";
import type { Field, Values } from "../ui/Fields";
import { Figures, Page, Section } from "../ui/Page";
import { Empty, Failure, Loaded } from "../ui/States";
import { Badge, LoadedTable, Time } from "../ui/Table";
import { LagChart } from "./LagChart";
import { useConnections } from "./NewConnection";

const MAX_LOADS = 200;

type Lag = Entry<"waiting" | "unit" | "lag_seconds" | "files_set_aside">;

export function loadPipes(signal?: AbortSignal): Promise<Listed<"table_name" | "state" | "error_message">[]> {
  return showAll("PIPES", "pipe", signal);
}

export async function loadLag(path: quote.Path, signal?: AbortSignal): Promise<Lag> {
  const [lag] = await query<keyof Lag>(`FROM pipe_lag(${quote.text(quote.path(path))})`, signal);
  return lag ?? { waiting: "", unit: "", lag_seconds: "", files_set_aside: "" };
}

export function waitingText({ waiting, unit }: Lag): string {
  return counted(waiting, unit.slice(0, -1));
}

function NewPipe(): ReactNode {
  const { value: assets } = useAssets();
  const { value: brokers = [] } = useConnections("kafka");
  const ofKafka: Field[] = [
    { name: "connection", label: "Connection", options: brokers.map(({ name }) => name) },
    { name: "topic", label: "Topic" },
    {
      name: "columns",
      label: "Columns of a message",
      kind: "lines",
      initial: "value ->> 'id' AS id, value AS message",
    },
  ];
  const ofVolume: Field[] = [
    { name: "volume", label: "Volume", options: assetOptions(assets, "volume") },
    { name: "purges", label: "Delete each file once it is loaded", kind: "checkbox" },
  ];
  const fields = (typed: Partial<Values>): Field[] => [
    { name: "name", label: "Name" },
    schemaField(assets),
    { name: "table", label: "Into the table", options: assetOptions(assets, "table") },
    { name: "source", label: "From", options: ["a volume", "Kafka"] },
    ...(typed.source === "Kafka" ? ofKafka : ofVolume),
  ];
  const sql = ({ table, volume, purges, connection = "", topic = "", columns, ...rest }: Values): string =>
    quote.clauses(
      `CREATE PIPE ${quote.path(newPath(rest))} AS COPY INTO ${table}`,
      volume
        ? `FROM VOLUME ${volume}`
        : `FROM (SELECT ${columns}\n  FROM read_kafka(connection => ${quote.text(connection)}, topic => ${quote.text(topic)}))`,
      purges && "PURGE = TRUE",
    );
  return (
    <Action
      label="New pipe"
      icon={Plus}
      look="primary"
      title="New pipe"
      verb="Start"
      fields={fields}
      sql={sql}
      onDone={(values) => go(assetHref({ path: newPath(values), type: "pipe" }))}
    />
  );
}

export function Pipes(): ReactNode {
  return (
    <Section title="Pipes" actions={<NewPipe />}>
      <LoadedTable
        label="Pipes"
        load={useLoad("pipes", loadPipes, 3)}
        empty={
          <Empty icon={Radio} title="There are no pipes">
            A pipe loads each new file of a volume, or each message of a Kafka topic, exactly once.
          </Empty>
        }
        columns={[
          { label: "Name", cell: ({ path }) => <AssetLink path={path} type="pipe" /> },
          { label: "State", cell: ({ state }) => <Badge state={state} /> },
          { label: "Into", cell: (pipe) => pipe.table_name },
          { label: "Error", kind: "long", cell: (pipe) => pipe.error_message },
        ]}
      />
    </Section>
  );
}

function Loads({ table }: { table: quote.Path }): ReactNode {
  const sql = `FROM load_history(${quote.text(quote.path(table))}) ORDER BY load_time DESC LIMIT ${MAX_LOADS}`;
  return (
    <Section title="The latest loads into its table">
      <LoadedTable
        label="Loads"
        load={useLoad(
          sql,
          (signal) =>
            query<"file_path" | "status" | "load_time" | "rows_loaded" | "rows_skipped" | "error_message">(sql, signal),
          2,
        )}
        empty={<Empty title="Nothing has been loaded yet" />}
        columns={[
          { label: "Time", cell: (load) => <Time time={load.load_time} /> },
          { label: "From", kind: "long", cell: (load) => load.file_path },
          { label: "Status", cell: (load) => <Badge state={load.status} /> },
          { label: "Rows", kind: "number", cell: (load) => count(load.rows_loaded) },
          { label: "Skipped", kind: "number", cell: (load) => count(load.rows_skipped) },
          { label: "Error", kind: "long", cell: (load) => load.error_message },
        ]}
      />
    </Section>
  );
}

export function Pipe({ path }: { path: quote.Path }): ReactNode {
  const pipe = quote.path(path);
  const load = useLoad(pipe, (signal) => describe("PIPE", path, signal), 2);
  const lag = useLoad(pipe, (signal) => loadLag(path, signal), 2);
  const { value: assets } = useAssets();
  const fact = (name: string): string => load.value?.get(name) ?? "";
  const table = assets && fact("table_name") ? pathOfJoined(assets, fact("table_name"), "table") : undefined;
  const isPaused = fact("state") === "PAUSED";
  const actions = (
    <>
      <Command
        label={isPaused ? "Resume" : "Pause"}
        sql={`ALTER PIPE ${pipe} SET PIPE_EXECUTION_PAUSED = ${!isPaused}`}
      />
      <Drop
        kind="pipe"
        name={lastName(path)}
        quoted={pipe}
        consequence="Its rows stay. A new pipe would load everything again."
        onDone={() => go(href(["loading", "pipes"]))}
      />
    </>
  );
  return (
    <Page
      title={lastName(path)}
      above={<Link to={href(["loading", "pipes"])}>Pipes</Link>}
      beside={<Badge state={fact("state")} />}
      actions={load.value && actions}
    >
      <Loaded load={load}>
        {() => (
          <>
            {(fact("error_message") || lag.error) && <Failure error={fact("error_message") || (lag.error ?? "")} />}
            <Figures
              figures={{
                Lag: duration(lag.value?.lag_seconds ?? ""),
                Waiting: lag.value && waitingText(lag.value),
                Into: table && <AssetLink path={table} type="table" />,
              }}
            />
            {lag.value && <LagChart sample={lag.value} seconds={lag.value.lag_seconds} />}
            {fact("statement") && <Code text={fact("statement")} />}
            {table && <Loads table={table} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}
