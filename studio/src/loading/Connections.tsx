import { Cable } from "lucide-react";
import type { ReactNode } from "react";
import * as quote from "../api/quoting";
import type { Result } from "../api/results";
import { tryOut } from "../api/sql";
import { newId } from "../api/volumes";
import { go, href } from "../state/router";
import { Action, Drop } from "../ui/Action";
import type { Field } from "../ui/Fields";
import { InlineGrid } from "../ui/grid/QueryGrid";
import { Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { LoadedTable } from "../ui/Table";
import { CONNECTION_TYPES } from "./connectionTypes";
import { type Connection, NewConnection, useConnections } from "./NewConnection";

/** What a trial creates has this name, until its transaction is rolled back. */
const TRIAL = `trial_${newId()}`;

const TRIALS: Readonly<Record<string, { field?: Field<"where">; sql: (name: string, where: string) => string }>> = {
  catalog: {
    sql: (name) => `CREATE EXTERNAL CATALOG ${TRIAL} USING CONNECTION ${quote.name(name)};\nSHOW SCHEMAS IN ${TRIAL}`,
  },
  storage: {
    field: { name: "where", label: "Folder", placeholder: "s3://bucket/folder" },
    sql: (name, where) =>
      `CREATE EXTERNAL VOLUME ${TRIAL} LOCATION ${quote.text(where)} USING CONNECTION ${quote.name(name)};\nFROM VOLUME ${TRIAL} LIMIT 10`,
  },
  kafka: {
    field: { name: "where", label: "Topic" },
    sql: (name, where) => `FROM read_kafka(connection => ${quote.text(name)}, topic => ${quote.text(where)}) LIMIT 10`,
  },
};

function showTrial(result: Result): ReactNode {
  return (
    <>
      <p>
        <span className="badge good">connected</span>
      </p>
      {result.kind === "rows" && result.rows.count > 0 && <InlineGrid label="What it reaches" rows={result.rows} />}
    </>
  );
}

function Buttons({ name, type }: Connection): ReactNode {
  const purpose = CONNECTION_TYPES[type]?.purpose ?? "";
  const trial = TRIALS[purpose];
  return (
    <>
      {trial && (
        <Action
          label="Try"
          title={`Try ${name}`}
          description="This runs in a transaction that is rolled back."
          fields={trial.field ? [trial.field] : []}
          sql={({ where }) => trial.sql(name, where)}
          run={tryOut}
          showResult={showTrial}
        />
      )}
      {purpose === "catalog" && (
        <Action
          label="Pick tables"
          title={`The tables of ${name}`}
          verb="Go on"
          description="They become an external catalog, which you can query where it is. Next, you pick those to keep a copy of."
          fields={[{ name: "catalog", label: "Name of the catalog", initial: name }]}
          sql={({ catalog }) =>
            `CREATE EXTERNAL CATALOG ${quote.name(catalog.trim())} USING CONNECTION ${quote.name(name)}`
          }
          onDone={({ catalog }) => go(href(["loading", "new-sync"], { catalog: catalog.trim() }))}
        />
      )}
      <Drop kind="connection" name={name} quoted={quote.name(name)} consequence="Its secrets are lost." />
    </>
  );
}

export function Connections(): ReactNode {
  return (
    <Section title="Connections" actions={<NewConnection />}>
      <LoadedTable
        label="Connections"
        load={useConnections()}
        keyOf={({ name }) => name}
        empty={
          <Empty icon={Cable} title="There are no connections">
            A connection has the address and the secrets of a database, a bucket, Kafka or a receiver of alerts.
          </Empty>
        }
        columns={[
          { label: "Name", cell: ({ name }) => <strong>{name}</strong> },
          { label: "Type", cell: ({ type }) => type },
          { label: "Options", kind: "long", cell: ({ options }) => <code>{options}</code> },
          { label: "Owner", cell: ({ owner }) => owner },
          { label: "Actions", kind: "buttons", cell: (connection) => <Buttons {...connection} /> },
        ]}
      />
    </Section>
  );
}
