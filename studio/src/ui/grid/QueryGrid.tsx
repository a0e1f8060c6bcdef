import type { CSSProperties, ReactNode } from "react";
import type { Rows } from "../../api/rows";
import { queryRows } from "../../api/sql";
import { counted } from "../../data/format";
import { useLoad } from "../../state/useLoad";
import { Empty, Loaded } from "../States";
import { Grid } from "./Grid";

const MAX_VISIBLE_ROWS = 13;

/** A grid within a page, which is as high as its rows, up to a limit. */
export function InlineGrid({ label, rows }: { label: string; rows: Rows }): ReactNode {
  return (
    <div className="card inline-grid" style={{ "--rows": Math.min(rows.count, MAX_VISIBLE_ROWS) } as CSSProperties}>
      <Grid key={`${rows.count} ${JSON.stringify(rows.columns)}`} label={label} rows={rows} />
    </div>
  );
}

interface QueryGridProps {
  label: string;
  sql: string;
  /** The LIMIT of `sql`. */
  limit: number;
  empty: string;
}

export function QueryGrid({ label, sql, limit, empty }: QueryGridProps): ReactNode {
  const load = useLoad(sql, (signal) => queryRows(sql, signal));
  return (
    <Loaded load={load}>
      {(rows) =>
        rows.count === 0 ? (
          <div className="card">
            <Empty title={empty} />
          </div>
        ) : (
          <>
            <InlineGrid label={label} rows={rows} />
            <small>{rows.count < limit ? counted(rows.count, "row") : `The first ${counted(limit, "row")}`}</small>
          </>
        )
      }
    </Loaded>
  );
}
