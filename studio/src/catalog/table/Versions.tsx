// The history of a table, the differences between two of its versions, and the way back to one.

import type { ReactNode } from "react";
import { type Asset, assetHref, lastName } from "../../api/assets";
import * as quote from "../../api/quoting";
import type { Column } from "../../api/rows";
import { query, queryRows } from "../../api/sql";
import { count, size } from "../../data/format";
import { go, useParameter } from "../../state/router";
import { useLoad } from "../../state/useLoad";
import { Action } from "../../ui/Action";
import { Fields } from "../../ui/Fields";
import { QueryGrid } from "../../ui/grid/QueryGrid";
import { Figures, Section } from "../../ui/Page";
import { Empty, Loaded, Notice } from "../../ui/States";
import { LoadedTable, Time } from "../../ui/Table";
import { Replaced } from "./Replaced";

const MAX_CHANGES = 1000;

function columnsOnlyIn(these: readonly Column[], others: readonly Column[]): string {
  const written = ({ name, type }: Column): string => `${name} ${type}`;
  return these
    .map(written)
    .filter((column) => !others.map(written).includes(column))
    .join(", ");
}

function Comparison({ path, from, to }: { path: quote.Path; from: string; to: string }): ReactNode {
  const changes = `table_changes(${quote.text(quote.path(path))}, ${quote.number(from)}, ${quote.number(to)})`;
  const totals = useLoad(changes, async (signal) => {
    const found = await query<"change" | "total">(
      `SELECT __change_type AS change, count(*) AS total FROM ${changes} GROUP BY 1`,
      signal,
    );
    return new Map(found.map(({ change, total }) => [change, total]));
  });
  const { value: [before = [], after = []] = [] } = useLoad(changes, (signal) =>
    Promise.all(
      [from, to].map(
        async (version) =>
          (await queryRows(`FROM ${quote.path(path)} VERSION AS OF ${quote.number(version)} LIMIT 0`, signal)).columns,
      ),
    ),
  );
  const [gone, added] = [columnsOnlyIn(before, after), columnsOnlyIn(after, before)];
  return (
    <>
      {gone && (
        <Notice>
          Only version {from} has these columns: {gone}.
        </Notice>
      )}
      {added && (
        <Notice>
          Only version {to} has these columns: {added}.
        </Notice>
      )}
      <Loaded load={totals}>
        {(byType) => (
          <>
            <Figures
              figures={{
                Inserted: count(byType.get("INSERT") ?? 0),
                Updated: count(byType.get("UPDATE_AFTER") ?? 0),
                Deleted: count(byType.get("DELETE") ?? 0),
              }}
            />
            <small>
              These count the rows that were written in between, even with the values that they had, and no change of
              columns.
            </small>
            <QueryGrid
              label="Changed rows"
              sql={`SELECT __change_type, * EXCEPT (__change_type, __commit_version, __commit_timestamp) FROM ${changes} LIMIT ${MAX_CHANGES}`}
              limit={MAX_CHANGES}
              empty="No row was written between them"
            />
          </>
        )}
      </Loaded>
    </>
  );
}

export function Versions({ asset }: { asset: Asset }): ReactNode {
  const table = quote.path(asset.path);
  const load = useLoad(table, (signal) =>
    query<"version" | "time" | "total_rows" | "total_bytes" | "user" | "operation">(`DESC HISTORY ${table}`, signal),
  );
  const [[from], [to]] = [useParameter("from"), useParameter("to")];
  const versions = (load.value ?? []).map(({ version }) => version);
  const compare = (pair: Record<string, string>): void =>
    go(`${assetHref(asset, "history")}&${new URLSearchParams({ from, to, ...pair })}`, "replace");
  const [earlier = "", later = ""] = [from, to].sort((left, right) => Number(left) - Number(right));
  const columnChanges = (load.value ?? [])
    .filter(
      ({ version, operation }) =>
        Number(version) > Number(earlier) && Number(version) <= Number(later) && operation.includes("COLUMN"),
    )
    .map(({ version, operation }) => `${operation} in version ${version}`);
  const first = load.value?.at(-1);
  return (
    <>
      {versions.includes(from) && versions.includes(to) && (
        <Section title={`From version ${earlier} to ${later}`}>
          <Fields
            fields={[
              { name: "from", label: "Compare version", options: versions },
              { name: "to", label: "with version", options: versions },
            ]}
            values={{ from, to }}
            onChange={(name, value) => compare({ [name]: value })}
          />
          {columnChanges.length > 0 && (
            <Notice>
              The columns were changed in between, by {columnChanges.join(", ")}. The values that this has dropped or
              moved are not among the rows below.
            </Notice>
          )}
          <Comparison path={asset.path} from={earlier} to={later} />
        </Section>
      )}
      <LoadedTable
        label="Versions"
        load={load}
        keyOf={({ version }) => version}
        empty={<Empty title="No version is retained" />}
        columns={[
          { label: "Version", kind: "number", cell: (own) => own.version },
          { label: "Time", cell: (own) => <Time time={own.time} /> },
          { label: "Operation", cell: (own) => own.operation },
          { label: "By", cell: (own) => own.user },
          { label: "Rows", kind: "number", cell: (own) => count(own.total_rows) },
          { label: "Size", kind: "number", cell: (own) => size(own.total_bytes) },
          {
            label: "Actions",
            kind: "buttons",
            cell: ({ version }) =>
              version === versions[0] ? (
                <span className="badge good">current</span>
              ) : (
                <>
                  <button type="button" onClick={() => compare({ from: version, to: versions[0] ?? "" })}>
                    Compare
                  </button>
                  {asset.type === "table" && (
                    <Action
                      label="Restore"
                      look="danger"
                      title={`Restore ${lastName(asset.path)} to version ${version}?`}
                      description="The table gets the rows and the columns of that version, in a new commit. What it has now stays in its history for as long as that is retained."
                      sql={() => `RESTORE TABLE ${table} TO VERSION AS OF ${quote.number(version)}`}
                    />
                  )}
                </>
              ),
          },
        ]}
      />
      {first && asset.type === "table" && <Replaced path={asset.path} first={first} />}
    </>
  );
}
