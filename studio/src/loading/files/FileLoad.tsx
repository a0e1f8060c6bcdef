// Shows how an uploaded file is read, lets the user correct that, and loads it.

import { type ReactNode, useState } from "react";
import { assetHref, lastName, useAssets } from "../../api/assets";
import { inWorkspace } from "../../api/http";
import * as quote from "../../api/quoting";
import type { Column } from "../../api/rows";
import { act, check, query } from "../../api/sql";
import { OWN_VOLUME, removeFile } from "../../api/volumes";
import { go, href, Link } from "../../state/router";
import { useLoad, useSettled } from "../../state/useLoad";
import { Action } from "../../ui/Action";
import { assetOptions, newPath, schemaField } from "../../ui/choices";
import { Fields, Input, type Values, valuesOf } from "../../ui/Fields";
import { QueryGrid } from "../../ui/grid/QueryGrid";
import { Page, Section } from "../../ui/Page";
import { Notice } from "../../ui/States";
import { tellFailure } from "../../ui/toasts";
import { hasHeader, hasInferredTypes, readingFields, sourceClause, tableNameFor, UPLOAD_FOLDER } from "./reading";

const PREVIEW_ROWS = 100;
const TYPES = [
  "STRING",
  "BIGINT",
  "INT",
  "DOUBLE",
  "DECIMAL(18,2)",
  "DECIMAL(38,10)",
  "BOOLEAN",
  "DATE",
  "TIME",
  "TIMESTAMP",
  "TIMESTAMPTZ",
];

/** COPY takes a file none of whose names it knows by position, and its header for a row. That is not what the preview shows. */
async function checkNamesMatch(columns: readonly Column[], table: string): Promise<void> {
  const theirs = (await query<"column_name">(`DESC TABLE ${table}`)).map(({ column_name }) => column_name);
  const plain = (name: string): string =>
    name
      .trim()
      .toLowerCase()
      .replace(/[\s_]+/g, "_");
  if (hasHeader(columns) && !columns.some(({ name }) => theirs.map(plain).includes(plain(name)))) {
    throw new Error(`No column of the file has a name that the table has. The table has ${theirs.join(", ")}.`);
  }
}

interface LoadButtonsProps {
  file: string;
  source: string;
  columns: readonly Column[];
}

function LoadButtons({ file, source, columns }: LoadButtonsProps): ReactNode {
  const { value: assets } = useAssets();
  const finish = (path: quote.Path): void => {
    removeFile(OWN_VOLUME, file).catch(tellFailure);
    go(assetHref({ path, type: "table" }, "sample"));
  };
  return (
    <>
      <Action
        label="Add to a table"
        title="Add the rows to a table"
        verb="Load"
        description={`Columns are matched by ${hasHeader(columns) ? "name" : "position, as the file has no header"}. Their text is read as the table’s types, so a text column keeps it as the file has it. If any row does not fit, none is loaded.`}
        run={(sql, { table }) => checkNamesMatch(columns, table).then(() => act(sql))}
        fields={[
          { name: "table", label: "Table", options: assetOptions(assets, "table") },
          { name: "evolves", label: "Add the columns that the table lacks", kind: "checkbox" },
        ]}
        sql={({ table, evolves }) =>
          quote.clauses(`COPY INTO ${table} FROM ${source}`, evolves && "WITH SCHEMA EVOLUTION")
        }
        onDone={({ table }) => finish(quote.parsePaths(table)[0] ?? [])}
      />
      <Action
        label="Load as a new table"
        look="primary"
        title="Load as a new table"
        verb="Load"
        fields={[
          { name: "name", label: "Name", initial: tableNameFor(lastName(file.split("/"))) },
          schemaField(assets),
          {
            name: "key",
            label: "Primary key",
            isOptional: true,
            options: [["", "none"], ...columns.map(({ name }) => name)],
          },
        ]}
        sql={(values) =>
          quote.clauses(
            `CREATE TABLE ${quote.path(newPath(values))}`,
            values.key && `PRIMARY KEY (${quote.name(values.key)})`,
            `AS SELECT * FROM ${source}`,
          )
        }
        onDone={(values) => finish(newPath(values))}
      />
    </>
  );
}

export function FileLoad({ upload }: { upload: quote.Path }): ReactNode {
  const file = UPLOAD_FOLDER + upload.join("/");
  const [typed, setTyped] = useState<Partial<Values>>({});
  const [corrections, setCorrections] = useState<ReadonlyMap<string, string>>(new Map());
  const fields = readingFields(file, typed.format);
  const values = valuesOf(fields, typed);
  const uncorrected = useSettled(sourceClause(file, values, new Map()));
  const { value: reading } = useLoad(
    uncorrected,
    async () => (await check(`FROM ${uncorrected}`, { ...inWorkspace(), bind: "true" }))[0],
  );
  const columns = reading?.columns ?? [];
  // Another separator or header gives other columns, to which the earlier corrections do not apply.
  const types = new Map(
    [...corrections].filter(
      ([name, type]) => type && hasInferredTypes(values.format) && columns.some((column) => column.name === name),
    ),
  );
  const source = sourceClause(file, values, types);
  const previewed = useSettled(source);
  const isReady = !!reading && uncorrected === sourceClause(file, values, new Map());
  return (
    <Page
      title={lastName(upload)}
      above={<Link to={href(["loading", "files"])}>Files</Link>}
      actions={isReady && !reading.error && <LoadButtons file={file} source={source} columns={columns} />}
    >
      <Section title="How it is read">
        <Fields fields={fields} values={values} onChange={(name, value) => setTyped({ ...typed, [name]: value })} />
      </Section>
      {reading?.warnings?.map((warning) => (
        <Notice key={warning}>{warning.replaceAll(file, lastName(upload))}</Notice>
      ))}
      <Section title="Preview">
        <QueryGrid
          label="Preview"
          sql={`FROM ${previewed} LIMIT ${PREVIEW_ROWS}`}
          limit={PREVIEW_ROWS}
          empty="The file has no rows"
        />
      </Section>
      {hasInferredTypes(values.format) && columns.length > 0 && (
        <Section title="Types">
          <div className="fields">
            {columns.map(({ name, type }) => (
              <Input
                key={name}
                field={{
                  name,
                  label: name,
                  isOptional: true,
                  options: [["", `${type} (detected)`], ...TYPES.filter((other) => other !== type)],
                }}
                value={types.get(name) ?? ""}
                onChange={(chosen) => setCorrections(new Map(corrections).set(name, chosen))}
              />
            ))}
          </div>
        </Section>
      )}
    </Page>
  );
}
