import { Database } from "lucide-react";
import { type ReactNode, useState } from "react";
import { type Asset, assetHref, childrenOf, externalCatalogs, lastName, useAssets } from "../api/assets";
import * as quote from "../api/quoting";
import { go, href, Link, useParameter } from "../state/router";
import { useLoad } from "../state/useLoad";
import { Action } from "../ui/Action";
import { newPath, schemaField } from "../ui/choices";
import { type Field, Input, type Values } from "../ui/Fields";
import { Page, Section } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";

const MODES = [
  ["", "the best that the source has"],
  ["CDC", "follow its log"],
  ["INCREMENTAL", "by a rising column"],
  ["FULL", "copy all rows each time"],
] as const;

interface SourceProps {
  assets: readonly Asset[];
  catalog: string;
}

/** With no `tables`, the sync takes all. */
function Start({
  assets,
  catalog,
  schema,
  tables,
}: SourceProps & { schema: string; tables: readonly string[] }): ReactNode {
  const fields = (typed: Partial<Values>): Field[] => [
    { name: "name", label: "Name", initial: `${catalog}_sync` },
    schemaField(assets),
    {
      name: "target",
      label: "Copy into the schema",
      initial: `${catalog}_copy`,
      hint: "It is created if it is missing.",
    },
    { name: "mode", label: "Mode", options: MODES, isOptional: true },
    ...(typed.mode === "INCREMENTAL" ? [{ name: "column", label: "Rising column" }] : []),
    { name: "schedule", label: "Every", placeholder: "10 minutes", isOptional: true },
  ];
  const sql = (values: Values): string =>
    quote.clauses(
      `CREATE SYNC ${quote.path(newPath(values))}`,
      `FROM CATALOG ${quote.name(catalog)} SCHEMA ${quote.name(schema)}`,
      tables.length > 0 && `TABLES (${tables.map(quote.name).join(", ")})`,
      `INTO SCHEMA ${quote.path([newPath(values)[0] ?? "", values.target?.trim() ?? ""])}`,
      values.mode && `MODE = ${values.mode}${values.column ? ` (${quote.name(values.column.trim())})` : ""}`,
      values.schedule && `SCHEDULE = ${quote.text(values.schedule)}`,
    );
  return (
    <Action
      label="Set up the sync"
      look="primary"
      title="New sync"
      verb="Start"
      fields={fields}
      sql={sql}
      onDone={(values) => go(assetHref({ path: newPath(values), type: "sync" }))}
    />
  );
}

function TablePicker({ assets, catalog, schema }: SourceProps & { schema: string }): ReactNode {
  const load = useLoad("tables", (signal) => childrenOf(assets, [catalog, schema], signal));
  const [picked, setPicked] = useState<readonly string[]>([]);
  const pick = (table: string, value: string): void =>
    setPicked(value ? [...picked, table] : picked.filter((other) => other !== table));
  return (
    <Section title="Tables" actions={<Start assets={assets} catalog={catalog} schema={schema} tables={picked} />}>
      <p>
        {picked.length > 0
          ? `The sync takes the ${picked.length} that you have picked.`
          : "With none picked, the sync takes all tables, future ones too."}
      </p>
      <Loaded load={load}>
        {(tables) => (
          <div className="card picks">
            {tables
              .map(({ path }) => lastName(path))
              .map((table) => (
                <Input
                  key={table}
                  field={{ name: table, label: table, kind: "checkbox" }}
                  value={picked.includes(table) ? "on" : ""}
                  onChange={(value) => pick(table, value)}
                />
              ))}
            {tables.length === 0 && <span className="muted">This schema has no tables yet.</span>}
          </div>
        )}
      </Loaded>
    </Section>
  );
}

function Source({ assets }: { assets: readonly Asset[] }): ReactNode {
  const catalogs = externalCatalogs(assets);
  const [wantedCatalog, setCatalog] = useParameter("catalog");
  const [wantedSchema, setSchema] = useParameter("schema");
  const catalog = wantedCatalog || (catalogs[0] ?? "");
  const load = useLoad(catalog, async (signal) =>
    (catalog ? await childrenOf([], [catalog], signal) : []).map(({ path }) => lastName(path)),
  );
  const schemas = load.value ?? [];
  const schema = [wantedSchema, "public", ...schemas].find((name) => schemas.includes(name));
  if (!catalog) {
    return (
      <Empty
        icon={Database}
        title="A sync needs a source"
        actions={<Link to={href(["loading", "connections"])}>Set up a connection</Link>}
      >
        Create a connection to a database, and pick its tables there.
      </Empty>
    );
  }
  return (
    <>
      <div className="fields">
        <Input
          field={{ name: "catalog", label: "External catalog", options: catalogs }}
          value={catalog}
          onChange={setCatalog}
        />
        <Input
          field={{ name: "schema", label: "Its schema", options: schemas }}
          value={schema ?? ""}
          onChange={setSchema}
        />
      </div>
      <Loaded load={load}>
        {() =>
          schema ? (
            <TablePicker key={quote.path([catalog, schema])} assets={assets} catalog={catalog} schema={schema} />
          ) : (
            <Empty title="It has no schema that you may see" />
          )
        }
      </Loaded>
    </>
  );
}

export function NewSync(): ReactNode {
  return (
    <Page title="New sync" above={<Link to={href(["loading", "syncs"])}>Syncs</Link>}>
      <Loaded load={useAssets()}>{(assets) => <Source assets={assets} />}</Loaded>
    </Page>
  );
}
