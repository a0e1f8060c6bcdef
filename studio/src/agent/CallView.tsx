import type { MouseEvent, ReactNode } from "react";
import { capitalized, counted } from "../data/format";
import { Code } from "../ui/Code";
import { InlineGrid } from "../ui/grid/QueryGrid";
import { Failure, Loading } from "../ui/States";
import { OpenInWorksheet } from "../worksheets/OpenInWorksheet";
import { type Call, decide } from "./conversation";

/** The second click of a double click may land on the next statement, which the user has not read. */
function approve({ detail }: MouseEvent): void {
  if (detail <= 1) {
    decide(true);
  }
}

/** One use of a tool, with what it has given, or with the question whether it may run. */
export function CallView({ call: { tool, input, state, result, error } }: { call: Call }): ReactNode {
  const sql = typeof input.sql === "string" ? input.sql : undefined;
  const isAsking = state === "awaiting approval";
  return (
    <article className={isAsking ? "card call asking" : "card call"} aria-label={`Tool ${tool}`}>
      <div className="row">
        <strong>{isAsking ? "The agent wants to change the lake" : capitalized(tool)}</strong>
        {sql === undefined && <code>{JSON.stringify(input)}</code>}
        {state === "rejected" && <span className="badge warn">rejected</span>}
        <div className="actions">
          {sql !== undefined && !isAsking && <OpenInWorksheet title="From the agent" sql={sql} />}
        </div>
      </div>
      {sql !== undefined && <Code text={sql} />}
      {isAsking && (
        <div className="actions">
          <button type="button" onClick={() => decide(false)}>
            Reject
          </button>
          <button type="button" className="primary" onClick={approve}>
            Approve and run
          </button>
        </div>
      )}
      {state === "running" && <Loading label="Running…" />}
      {error && <Failure error={error} />}
      {result?.kind === "done" && <p>{result.message}</p>}
      {result?.kind === "rows" && (
        <>
          <InlineGrid label={`Result of ${tool}`} rows={result.rows} />
          <small>
            {result.state === "cut"
              ? `The agent has seen only the first ${counted(result.rows.count, "row")}.`
              : counted(result.rows.count, "row")}
          </small>
        </>
      )}
    </article>
  );
}
