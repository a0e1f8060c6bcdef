import { Plus } from "lucide-react";
import type { ReactNode } from "react";
import * as quote from "../api/quoting";
import { type Entry, query } from "../api/sql";
import { useLoad } from "../state/useLoad";
import { Action, Drop, SuspendOrResume } from "../ui/Action";
import type { Field, Values } from "../ui/Fields";
import { Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { Badge, LoadedTable } from "../ui/Table";

const SETTINGS = {
  vcluster_size: "Threads of each replica",
  max_concurrency: "Jobs at once on each",
  max_replicas: "Most replicas",
  auto_suspend_in_second: "Suspend after idle seconds",
  query_runtime_limit_in_second: "Seconds that a job may run",
} as const;

type Setting = keyof typeof SETTINGS;
type Cluster = Entry<"name" | "state" | "replicas" | "running_jobs" | "queued_jobs" | "vcluster_type" | Setting>;

function settingFields(cluster?: Cluster): Field[] {
  return Object.entries(SETTINGS).map(([name, label]) => ({
    name,
    label,
    isOptional: true,
    initial: cluster?.[name as Setting],
    placeholder: cluster ? "none" : "the default",
  }));
}

/** The options whose values differ from those of `before`. */
function changedOptions(values: Values, before?: Cluster): string[] {
  const changed = (Object.keys(SETTINGS) as Setting[]).filter((name) => values[name] !== (before?.[name] ?? ""));
  return changed.map((name) => `${name.toUpperCase()} = ${values[name] ? quote.number(values[name]) : "NULL"}`);
}

function Buttons(cluster: Cluster): ReactNode {
  const name = quote.name(cluster.name);
  const alteration = (values: Values): string => {
    const options = changedOptions(values, cluster);
    return options.length > 0 ? quote.clauses(`ALTER VCLUSTER ${name} SET`, ...options) : "";
  };
  return (
    cluster.name !== "default" && (
      <>
        <SuspendOrResume object={`VCLUSTER ${name}`} isSuspended={cluster.state === "SUSPENDED"} />
        <Action
          label="Settings"
          title={`Settings of ${cluster.name}`}
          verb="Save"
          fields={settingFields(cluster)}
          sql={alteration}
        />
        <Drop kind="vcluster" name={cluster.name} quoted={name} />
      </>
    )
  );
}

export function Clusters(): ReactNode {
  const load = useLoad("clusters", (signal) => query<keyof Cluster>("SHOW VCLUSTERS", signal), 3);
  const creation = (
    <Action
      label="New cluster"
      icon={Plus}
      look="primary"
      title="New cluster"
      verb="Create"
      description="A cluster is a part of the server’s threads and memory, with a queue of its own."
      fields={[
        { name: "name", label: "Name" },
        { name: "type", label: "Type", options: ["GENERAL", "ANALYTICS", "SYNC"] },
        ...settingFields(),
      ]}
      sql={(values: Values) =>
        quote.clauses(
          `CREATE VCLUSTER ${quote.name(values.name?.trim() ?? "")}`,
          `VCLUSTER_TYPE = ${values.type}`,
          ...changedOptions(values),
        )
      }
    />
  );
  return (
    <Section title="Clusters" actions={creation}>
      <LoadedTable
        label="Clusters"
        load={load}
        keyOf={({ name }) => name}
        empty={<Empty title="You may use no cluster" />}
        columns={[
          { label: "Name", cell: ({ name }) => <strong>{name}</strong> },
          { label: "State", cell: ({ state }) => <Badge state={state} /> },
          { label: "Type", cell: (cluster) => cluster.vcluster_type.toLowerCase() },
          { label: "Threads", kind: "number", cell: (cluster) => cluster.vcluster_size || "all" },
          { label: "Replicas", kind: "number", cell: (cluster) => `${cluster.replicas} of ${cluster.max_replicas}` },
          { label: "Running", kind: "number", cell: (cluster) => cluster.running_jobs },
          { label: "Queued", kind: "number", cell: (cluster) => cluster.queued_jobs },
          { label: "Actions", kind: "buttons", cell: (cluster) => <Buttons {...cluster} /> },
        ]}
      />
    </Section>
  );
}
