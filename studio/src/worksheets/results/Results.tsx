// The lower pane of a worksheet: what the statements of the last run have given.

import { CircleCheck, Table2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { hasKind } from "../../api/http";
import { counted, duration } from "../../data/format";
import { useStore } from "../../state/store";
import { Empty, Failure, Loading } from "../../ui/States";
import type { Outcome, Runner, RunState } from "../runner";
import { RowsView } from "./RowsView";

function Waiting({ state: { phase, rowsRead } }: { state: RunState }): ReactNode {
  const progress = rowsRead > 0 ? ` ${counted(rowsRead, "row")} read` : "";
  return <Loading label={phase === "cancelling" ? "Cancelling…" : `Running…${progress}`} />;
}

function OutcomeView({ outcome, runner, title }: { outcome: Outcome; runner: Runner; title: string }): ReactNode {
  const { result, error, seconds } = outcome;
  if (error) {
    return hasKind(error, "Cancelled") ? <Empty title={error.message} /> : <Failure error={error} />;
  }
  if (result?.kind === "done") {
    return (
      <Empty icon={CircleCheck} title={result.message}>
        {duration(seconds)}
      </Empty>
    );
  }
  return result ? (
    <RowsView outcome={outcome} rows={result.rows} state={result.state} runner={runner} title={title} />
  ) : (
    <Waiting state={runner.state.get()} />
  );
}

export function Results({ runner, title }: { runner: Runner; title: string }): ReactNode {
  const state = useStore(runner.state);
  const [chosenId, setChosenId] = useState<number>();
  const { outcomes, total, phase } = state;
  const shown = outcomes.find(({ id }) => id === chosenId) ?? outcomes.at(-1);
  return (
    <section className="results" aria-label="Result" aria-busy={phase !== "idle"}>
      {total > 1 && (
        <div className="statements">
          {outcomes.map(({ id, statement, error }, position) => (
            <button
              key={id}
              type="button"
              className={error ? "danger" : undefined}
              title={statement.text.slice(0, 300)}
              aria-pressed={id === shown?.id}
              onClick={() => setChosenId(id)}
            >
              {position + 1} {statement.verb}
            </button>
          ))}
          {phase === "idle" && outcomes.length < total && (
            <small>{counted(total - outcomes.length, "statement")} not run</small>
          )}
        </div>
      )}
      {shown ? (
        <OutcomeView key={shown.id} outcome={shown} runner={runner} title={title} />
      ) : phase === "idle" ? (
        <Empty icon={Table2} title="Results appear here">
          Ctrl+Enter runs the statement at the cursor, and Tab takes a completion.
        </Empty>
      ) : (
        <Waiting state={state} />
      )}
    </section>
  );
}
