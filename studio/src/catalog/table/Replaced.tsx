import type { ReactNode } from "react";
import { isSamePath, lastName } from "../../api/assets";
import * as quote from "../../api/quoting";
import { query } from "../../api/sql";
import { counted } from "../../data/format";
import { useLoad } from "../../state/useLoad";
import { Action } from "../../ui/Action";
import { Section } from "../../ui/Page";
import { OpenInWorksheet } from "../../worksheets/OpenInWorksheet";

interface ReplacedProps {
  path: quote.Path;
  /** The table's oldest version. */
  first: { readonly version: string; readonly time: string };
}

/** The table that CREATE OR REPLACE has put this one in the place of, for as long as it is retained. */
export function Replaced({ path, first }: ReplacedProps): ReactNode {
  const sql = `SHOW TABLES HISTORY IN ${quote.path(path.slice(0, 2))}`;
  const { value: tables } = useLoad(sql, (signal) => query<"table_name" | "rows" | "delete_time">(sql, signal));
  const replaced = tables?.find(
    ({ table_name, delete_time }) => isSamePath([table_name], [lastName(path)]) && delete_time === first.time,
  );
  const point = `VERSION AS OF ${BigInt(first.version) - 1n}`;
  return (
    replaced && (
      <Section
        title="The table that it has replaced"
        actions={
          <>
            <OpenInWorksheet
              title={`The earlier ${lastName(path)}`}
              sql={`SELECT * FROM ${quote.path(path)} ${point}`}
            />
            <Action
              label="Bring it back"
              look="danger"
              title={`Bring back the earlier ${lastName(path)}?`}
              description="The present table is dropped, and a clone of the earlier one takes its place."
              sql={() => `RESTORE TABLE ${quote.path(path)} TO ${point}`}
            />
          </>
        }
      >
        <p>
          Before version {first.version}, this name was that of another table with {counted(replaced.rows, "row")}.
        </p>
      </Section>
    )
  );
}
