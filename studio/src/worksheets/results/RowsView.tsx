// The rows of a result as a table, a chart or the distributions of their columns, and the ways to take them along.

import { Copy, Download } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import type { Rows } from "../../api/rows";
import { csvFile, jsonFile } from "../../data/delimited";
import { counted, duration } from "../../data/format";
import { type Order, sorted } from "../../data/order";
import { useParameter } from "../../state/router";
import { useWork } from "../../state/useWork";
import { Grid } from "../../ui/grid/Grid";
import { textOf } from "../../ui/grid/selection";
import { Switch } from "../../ui/Page";
import { Loading, Notice } from "../../ui/States";
import { tellFailure } from "../../ui/toasts";
import { copy, download } from "../../ui/transfer";
import type { Outcome, Runner } from "../runner";
import { Distributions } from "./Distributions";
import { isPlan, Plan } from "./Plan";
import { ResultChart } from "./ResultChart";

interface RowsViewProps {
  outcome: Outcome;
  rows: Rows;
  state: "arriving" | "whole" | "cut";
  runner: Runner;
  title: string;
}

function Exports({ outcome: { statement }, rows, state, runner, title }: RowsViewProps): ReactNode {
  const { isBusy, start } = useWork();
  if (state === "cut") {
    const fetchAll = (): void =>
      start(() => runner.wholeCsv(statement.text).then((file) => download(`${title}.csv`, file), tellFailure));
    return (
      statement.only_reads && (
        <button type="button" disabled={isBusy} title="It runs the query again" onClick={fetchAll}>
          {isBusy ? <span className="spinner" /> : <Download aria-hidden />}All rows as CSV
        </button>
      )
    );
  }
  const whole = { top: 0, bottom: rows.count - 1, left: 0, right: rows.columns.length - 1 };
  const disabled = state === "arriving";
  return (
    <>
      <button type="button" disabled={disabled} onClick={() => copy(textOf(rows, whole, true))}>
        <Copy aria-hidden />
        Copy
      </button>
      <button type="button" disabled={disabled} onClick={() => download(`${title}.csv`, csvFile(rows))}>
        <Download aria-hidden />
        CSV
      </button>
      <button type="button" disabled={disabled} onClick={() => download(`${title}.json`, jsonFile(rows))}>
        <Download aria-hidden />
        JSON
      </button>
    </>
  );
}

export function RowsView(props: RowsViewProps): ReactNode {
  const { outcome, rows, state } = props;
  const [order, setOrder] = useState<Order>();
  const ordered = useMemo(() => (order ? sorted(rows, order) : rows), [rows, order]);
  // The first rows of a result say nothing true of its order or its distribution.
  const views = isPlan(outcome.statement.text, rows)
    ? ["Plan", "Text"]
    : state === "cut"
      ? ["Table"]
      : ["Table", "Chart", "Columns"];
  const [wanted, setView] = useParameter("view");
  const view = views.find((name) => name.toLowerCase() === wanted) ?? views[0] ?? "";
  const total = counted(rows.count, views[0] === "Plan" ? "operator" : "row");
  const summaries = {
    arriving: `${total} so far…`,
    whole: `${total} in ${duration(outcome.seconds)}`,
    cut: `The first ${total}`,
  };
  return (
    <>
      <div className="toolbar">
        <Switch label="View" options={views} value={view} onChange={(name) => setView(name.toLowerCase())} />
        <small role="status">{summaries[state]}</small>
        <div className="actions">
          <Exports {...props} rows={ordered} />
        </div>
      </div>
      {state === "cut" && (
        <Notice>
          The result has more rows than a page can hold. To sort or to chart it, use ORDER BY or GROUP BY in the query.
        </Notice>
      )}
      {view === "Table" || view === "Text" ? (
        <Grid
          label="Rows"
          rows={ordered}
          order={order}
          onSort={state === "whole" && view === "Table" ? setOrder : undefined}
        />
      ) : state === "arriving" ? (
        <Loading />
      ) : view === "Plan" ? (
        <Plan rows={rows} />
      ) : view === "Chart" ? (
        <ResultChart rows={ordered} />
      ) : (
        <Distributions rows={rows} />
      )}
    </>
  );
}
