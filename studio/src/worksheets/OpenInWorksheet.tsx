import { SquareTerminal } from "lucide-react";
import type { ReactNode } from "react";
import { openNewSheet } from "./sheets";

/** A button for other modules. The statement is only written down, and the user runs it. */
export function OpenInWorksheet({
  title,
  sql,
  label = "Open in a worksheet",
}: {
  title: string;
  sql: string;
  label?: string;
}): ReactNode {
  return (
    <button type="button" onClick={() => openNewSheet({ title, text: sql })}>
      <SquareTerminal aria-hidden />
      {label}
    </button>
  );
}
