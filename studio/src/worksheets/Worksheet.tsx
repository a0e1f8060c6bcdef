import { autocompletion } from "@codemirror/autocomplete";
import { type EditorView, keymap } from "@codemirror/view";
import { ListVideo, Network, Play, Square, X } from "lucide-react";
import { type ReactNode, useEffect, useMemo, useRef } from "react";
import { useAssets } from "../api/assets";
import * as quote from "../api/quoting";
import { withoutSecrets } from "../api/secrets";
import type { CheckedStatement } from "../api/sql";
import { go, href, Link } from "../state/router";
import { useStore } from "../state/store";
import { assetOptions } from "../ui/choices";
import { DeleteButton } from "../ui/DeleteButton";
import { Editor } from "../ui/editor/Editor";
import { IconButton, useTitle } from "../ui/Page";
import { tellFailure } from "../ui/toasts";
import { completions } from "./completion";
import { errorMarks } from "./errorMarks";
import { locate, statementAt } from "./positions";
import { Results } from "./results/Results";
import { forgetRunner, type Runner, runnerOf } from "./runner";
import { Split } from "./Split";
import type { Sheet } from "./sheets";

function profiled(statement: CheckedStatement): CheckedStatement {
  if (statement.only_reads === false) {
    throw new Error("Only a query has a plan to show. Nothing was run.");
  }
  const isExplained = /^(\s|--[^\n]*\n|\/\*.*?\*\/)*explain\b/is.test(statement.text);
  return isExplained ? statement : { ...statement, text: `EXPLAIN ANALYZE ${statement.text}` };
}

/** Runs the selection, or else the statement at the cursor. */
function runCurrent(view: EditorView, runner: Runner, adapt = (statement: CheckedStatement) => statement): true {
  const { from, to, head } = view.state.selection.main;
  const text = view.state.doc.toString();
  void runner.run(from === to ? text : text.slice(from, to), (all) => {
    if (from !== to) {
      return all.map(adapt);
    }
    const current = statementAt(text, locate(text, all), head);
    if (!current && all.length > 0) {
      throw new Error("Nothing was run. Put the cursor into a statement, or select one.");
    }
    return current ? [adapt(current)] : [];
  });
  return true;
}

function runAll(view: EditorView, runner: Runner): true {
  void runner.run(view.state.doc.toString());
  return true;
}

function SaveState({ sheet }: { sheet: Sheet }): ReactNode {
  const { saving, text } = useStore(sheet.state);
  const hasSecrets = useMemo(() => saving === "saved" && withoutSecrets(text) !== text, [saving, text]);
  if (saving instanceof Error) {
    return (
      <button type="button" className="danger" title={saving.message} onClick={() => sheet.save()}>
        Not saved. Try again
      </button>
    );
  }
  return <small>{saving === "waiting" ? "Saving…" : hasSecrets ? "Saved without its secrets" : "Saved"}</small>;
}

function PlaceChoice({ sheet, runner }: { sheet: Sheet; runner: Runner }): ReactNode {
  const place = useStore(sheet.state).place ?? ["default", "default"];
  const { phase } = useStore(runner.state);
  const schemas = new Map([[quote.path(place), place.join(".")], ...assetOptions(useAssets().value, "schema")]);
  return (
    <select
      aria-label="Schema of unqualified names"
      title="The schema of unqualified names"
      value={quote.path(place)}
      disabled={phase !== "idle"}
      onChange={(event) => runner.moveTo(quote.parsePaths(event.target.value)[0] ?? []).catch(tellFailure)}
    >
      {Array.from(schemas, ([value, label]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
    </select>
  );
}

export function Worksheet({ sheet }: { sheet: Sheet }): ReactNode {
  const runner = runnerOf(sheet);
  const view = useRef<EditorView | null>(null);
  const { title, text, workspace, branch } = useStore(sheet.state);
  const { phase, isInTransaction } = useStore(runner.state);
  useTitle(title);
  useEffect(() => {
    view.current?.focus();
    return () => sheet.save();
  }, [sheet]);
  const remove = async (): Promise<void> => {
    await sheet.remove();
    forgetRunner(sheet);
    go(href(["worksheets"]), "replace");
  };
  const editor = (
    <Editor
      label="SQL"
      language="SQL"
      hint="Write SQL. Ctrl+Enter runs the selection, or the statement at the cursor."
      initialText={text}
      viewRef={view}
      onChange={(changed) => sheet.edit({ text: changed })}
      extensions={() => [
        keymap.of([
          { key: "Mod-Enter", run: (target) => runCurrent(target, runner) },
          { key: "Mod-Shift-Enter", run: (target) => runAll(target, runner) },
          {
            key: "Mod-.",
            run: () => {
              runner.cancel();
              return true;
            },
          },
        ]),
        // Enter is a new line unless the user has picked a completion.
        autocompletion({ override: [completions(sheet, runner)], icons: false, selectOnOpen: false }),
        errorMarks(runner),
      ]}
    />
  );
  const isIdle = phase === "idle";
  return (
    <div className="worksheet">
      <div className="toolbar">
        <h1 className="unseen">{title}</h1>
        <input
          className="title"
          aria-label="Title"
          value={title}
          onChange={(event) => sheet.edit({ title: event.target.value })}
        />
        <SaveState sheet={sheet} />
        <div className="actions">
          {workspace && <span className="badge busy">workspace {workspace}</span>}
          {branch && (
            <>
              <Link className="badge busy" to={href(["branches", branch])}>
                branch {branch}
              </Link>
              <IconButton
                icon={X}
                label="Back to main"
                disabled={!isIdle}
                onClick={() => runner.leaveBranch().catch(tellFailure)}
              />
            </>
          )}
          {isInTransaction && <span className="badge warn">transaction open</span>}
          <DeleteButton
            name={title}
            consequence="The worksheet’s text is lost, and an open transaction is rolled back."
            onConfirm={remove}
          />
          <PlaceChoice sheet={sheet} runner={runner} />
          <button
            type="button"
            disabled={!isIdle}
            title="Run the query, and draw its plan with its times"
            onClick={() => view.current && runCurrent(view.current, runner, profiled)}
          >
            <Network aria-hidden />
            Explain
          </button>
          <button
            type="button"
            disabled={!isIdle}
            title="Ctrl+Shift+Enter"
            onClick={() => view.current && runAll(view.current, runner)}
          >
            <ListVideo aria-hidden />
            Run all
          </button>
          <button
            type="button"
            className="danger"
            disabled={phase !== "running"}
            title="Ctrl+."
            onClick={() => runner.cancel()}
          >
            <Square aria-hidden />
            Cancel
          </button>
          <button
            type="button"
            className="primary"
            disabled={!isIdle}
            title="Ctrl+Enter"
            onClick={() => view.current && runCurrent(view.current, runner)}
          >
            <Play aria-hidden />
            Run
          </button>
        </div>
      </div>
      <Split top={editor} bottom={<Results runner={runner} title={title} />} />
    </div>
  );
}
