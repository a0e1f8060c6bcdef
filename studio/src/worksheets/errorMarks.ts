// Marks errors in the editor: those that the server finds while the user types, and that of the last run.

import { type Diagnostic, forceLinting, linter } from "@codemirror/lint";
import { type Extension, StateEffect } from "@codemirror/state";
import { type EditorView, ViewPlugin } from "@codemirror/view";
import { hasKind } from "../api/http";
import { locate, spanOfError } from "./positions";
import type { Runner } from "./runner";

/** These say nothing about the text of a statement. */
const CIRCUMSTANCES = ["Cancelled", "Expired", "Unreachable"];

const runHasEnded = StateEffect.define();

async function diagnose(view: EditorView, runner: Runner): Promise<Diagnostic[]> {
  const text = view.state.doc.toString();
  const statements = text.trim() ? await runner.examine(text).catch(() => []) : [];
  const last = runner.state.get().outcomes.at(-1);
  const failure = CIRCUMSTANCES.some((kind) => hasKind(last?.error, kind)) ? undefined : last?.error;
  return locate(text, statements).flatMap((statement) => {
    const message =
      statement.error?.message ?? (statement.text === last?.statement.text ? failure?.message : undefined);
    return message ? [{ ...spanOfError(text, statement, message), severity: "error", message }] : [];
  });
}

export function errorMarks(runner: Runner): Extension {
  const afterEachRun = ViewPlugin.define((view) => ({
    destroy: runner.state.subscribe(() => {
      if (runner.state.get().phase === "idle") {
        view.dispatch({ effects: runHasEnded.of(null) });
        forceLinting(view);
      }
    }),
  }));
  return [
    linter((view) => diagnose(view, runner), {
      delay: 700,
      needsRefresh: ({ transactions }) =>
        transactions.some(({ effects }) => effects.some((effect) => effect.is(runHasEnded))),
    }),
    afterEachRun,
  ];
}
