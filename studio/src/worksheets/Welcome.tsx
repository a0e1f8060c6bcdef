import { Import, Plus, Sprout } from "lucide-react";
import type { ReactNode } from "react";
import { ofTypes, TYPES_WITH_ROWS, useAssets } from "../api/assets";
import { act } from "../api/sql";
import { href, Link } from "../state/router";
import { useWork } from "../state/useWork";
import { Code } from "../ui/Code";
import { useTitle } from "../ui/Page";
import { Failure, Loaded } from "../ui/States";
import { runnerOf } from "./runner";
import { FIRST_QUERY, SAMPLE_DATA } from "./sample";
import { openNewSheet } from "./sheets";

async function addSampleData(): Promise<void> {
  await act(SAMPLE_DATA);
  void runnerOf(openNewSheet({ title: "A first query", text: FIRST_QUERY })).run(FIRST_QUERY);
}

/** What a user without worksheets sees. */
export function Welcome(): ReactNode {
  const { isBusy, error, start } = useWork();
  useTitle("Worksheets");
  return (
    <Loaded load={useAssets()}>
      {(assets) => {
        const isEmpty = ofTypes(assets, ...TYPES_WITH_ROWS).length === 0;
        return (
          <div className="welcome">
            <h1>Welcome to Lakebed Studio</h1>
            <p>
              {isEmpty
                ? "There are no tables here yet. How would you like to start?"
                : "Worksheets are where you write SQL. They save themselves."}
            </p>
            <div className="choices">
              {isEmpty && (
                <button type="button" className="card" disabled={isBusy} onClick={() => start(addSampleData)}>
                  {isBusy ? <span className="spinner" /> : <Sprout aria-hidden />}
                  <strong>Add sample data</strong>
                  <span>A made-up shop with 100,000 orders, and a first query on it.</span>
                </button>
              )}
              <Link className="card" to={href(["loading"])}>
                <Import aria-hidden />
                <strong>Load a file</strong>
                <span>CSV, JSON, Parquet, Excel or Avro.</span>
              </Link>
              <button type="button" className="card" onClick={() => openNewSheet()}>
                <Plus aria-hidden />
                <strong>Write SQL</strong>
                <span>Start with an empty worksheet.</span>
              </button>
            </div>
            {error && <Failure error={error} />}
            {isEmpty && (
              <details>
                <summary>The SQL of the sample data</summary>
                <Code text={SAMPLE_DATA} />
              </details>
            )}
          </div>
        );
      }}
    </Loaded>
  );
}
