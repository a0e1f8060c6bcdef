// Reads a result as it arrives. The server writes the columns, each row and the end on lines of their own.

import { ApiError } from "./http";
import { type Column, Rows } from "./rows";

export type Result =
  | { readonly kind: "done"; readonly message: string }
  | {
      readonly kind: "rows";
      readonly rows: Rows;
      /** A result is cut once it would take more than a page should hold. */
      readonly state: "arriving" | "whole" | "cut";
    };

export const MAX_ROWS = 2_000_000;
export const MAX_CHARACTERS = 300_000_000;
const REPORT_MILLISECONDS = 200;

async function* linesOf(response: Response): AsyncGenerator<string[]> {
  const reader = (response.body ?? new Blob().stream()).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  try {
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = chunk.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      yield lines;
    }
    yield [rest];
  } catch {
    // The result then lacks its end, which the caller reports.
  } finally {
    reader.cancel().catch(() => undefined);
  }
}

/** The result in `response`. One that breaks off is an error, so its first rows never pass for all. */
export async function readResult(response: Response, onRows?: (result: Result) => void): Promise<Result> {
  let columns: Column[] = [];
  const lines: string[] = [];
  let characters = 0;
  let reportedAt = Number.NEGATIVE_INFINITY;
  for await (const batch of linesOf(response)) {
    for (const line of batch) {
      if (line.startsWith("[")) {
        if (lines.length === MAX_ROWS || characters > MAX_CHARACTERS) {
          return { kind: "rows", rows: new Rows(columns, lines), state: "cut" };
        }
        characters += line.length;
        lines.push(line.endsWith(",") ? line.slice(0, -1) : line);
      } else if (line.startsWith('{"columns":') && line.endsWith("[")) {
        columns = JSON.parse(`${line}]}`).columns;
      } else if (line.startsWith('],"row_count":')) {
        const isCut = JSON.parse(`{${line.slice(2)}`).truncated === true;
        return { kind: "rows", rows: new Rows(columns, lines), state: isCut ? "cut" : "whole" };
      } else if (line.startsWith('],"error":')) {
        throw new ApiError(JSON.parse(`{${line.slice(2)}}`).error);
      } else if (line.startsWith("{")) {
        return { kind: "done", message: JSON.parse(line).message };
      }
    }
    if (lines.length > 0 && performance.now() - reportedAt > REPORT_MILLISECONDS) {
      reportedAt = performance.now();
      onRows?.({ kind: "rows", rows: new Rows(columns, lines), state: "arriving" });
    }
  }
  throw new ApiError({ message: "The result broke off before its end.", kind: "Unreachable" });
}
