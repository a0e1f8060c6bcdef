// Who can read a table, and why.

import type { ReactNode } from "react";
import { TYPES_WITH_ROWS, useAssets } from "../api/assets";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { useParameter } from "../state/router";
import { useLoad } from "../state/useLoad";
import { Action } from "../ui/Action";
import { assetOptions } from "../ui/choices";
import { Input } from "../ui/Fields";
import { Section } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { LoadedTable } from "../ui/Table";
import { GrantTable } from "./Grants";
import { GRANTEE_FIELDS, type Grant, granteeOf } from "./lists";

export function Readers({ path }: { path: quote.Path }): ReactNode {
  const table = quote.path(path);
  const readers = useLoad(table, (signal) =>
    query<"reader" | "reader_type" | "workspace" | "roles" | "reason">(`FROM readers(${quote.text(table)})`, signal),
  );
  const grants = useLoad(table, (signal) => query<keyof Grant>(`SHOW GRANTS ON TABLE ${table}`, signal));
  return (
    <>
      <Section
        title="Who can read it"
        actions={
          <Action
            label="Let somebody read it"
            title="Grant SELECT"
            verb="Grant"
            fields={GRANTEE_FIELDS}
            sql={(values) => `GRANT SELECT ON TABLE ${table} TO ${granteeOf(values)}`}
          />
        }
      >
        <LoadedTable
          label="Readers"
          load={readers}
          empty={<Empty title="No user whom you may see can read it" />}
          columns={[
            {
              label: "Who",
              cell: (own) => (
                <>
                  <span className="muted">{own.reader_type}</span> <strong>{own.reader}</strong>
                </>
              ),
            },
            { label: "In workspace", cell: (own) => own.workspace || (own.reader_type === "user" && "all") },
            { label: "Through the roles", kind: "long", cell: (own) => own.roles },
            { label: "Because of", kind: "long", cell: (own) => own.reason },
          ]}
        />
        <small>
          You see yourself, and the members of the workspaces that you administer. Whoever has the server’s own token or
          the lake’s storage reads everything, and a view shows its readers the rows that it selects.
        </small>
      </Section>
      <Section title="The grants that count for it">
        <Loaded load={grants}>{(found) => <GrantTable grants={found} />}</Loaded>
      </Section>
    </>
  );
}

export function WhoCanRead(): ReactNode {
  const [wanted, setTable] = useParameter("table");
  return (
    <Loaded load={useAssets()}>
      {(assets) => {
        const options = assetOptions(assets, ...TYPES_WITH_ROWS);
        const [table] = options.find(([value]) => value === wanted) ?? options[0] ?? [];
        return table ? (
          <>
            <div className="fields">
              <Input field={{ name: "table", label: "Table or view", options }} value={table} onChange={setTable} />
            </div>
            <Readers path={quote.parsePaths(table)[0] ?? []} />
          </>
        ) : (
          <Empty title="There is no table that you may see" />
        );
      }}
    </Loaded>
  );
}
