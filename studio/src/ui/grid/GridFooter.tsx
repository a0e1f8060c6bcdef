// Beneath a grid: the whole value of its active cell, and the way to other pages.

import { ChevronLeft, ChevronRight, Maximize2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Rows } from "../../api/rows";
import { count } from "../../data/format";
import { Code } from "../Code";
import { Dialog } from "../Dialog";
import { IconButton } from "../Page";
import type { Point } from "./selection";

export const PAGE_ROWS = 100_000;
const ROWS_WORTH_A_JUMP = 1000;
const MAX_SHOWN_CHARACTERS = 500;

interface GridFooterProps {
  rows: Rows;
  active: Point | undefined;
  onGo: (row: number) => void;
}

export function GridFooter({ rows, active, onGo }: GridFooterProps): ReactNode {
  const [isOpen, setOpen] = useState(false);
  const first = Math.floor((active?.[0] ?? 0) / PAGE_ROWS) * PAGE_ROWS;
  const name = (active && rows.columns[active[1]]?.name) ?? "";
  const value = active && rows.row(active[0])[active[1]];
  const goTo = (typed: string): void => onGo(Math.max(1, Math.min(rows.count, Number(typed.replace(/\D/g, "")))) - 1);
  return (
    (active || rows.count > ROWS_WORTH_A_JUMP) && (
      <div className="grid-footer">
        {typeof value === "string" && (
          <IconButton icon={Maximize2} label="Show the whole value" onClick={() => setOpen(true)} />
        )}
        <span className="value">{active && `${name}: ${value?.slice(0, MAX_SHOWN_CHARACTERS) ?? "NULL"}`}</span>
        {rows.count > ROWS_WORTH_A_JUMP && (
          <input
            aria-label="Go to row"
            placeholder="Go to row"
            inputMode="numeric"
            onKeyDown={(event) => event.key === "Enter" && goTo(event.currentTarget.value)}
          />
        )}
        {rows.count > PAGE_ROWS && (
          <>
            <IconButton
              icon={ChevronLeft}
              label="Previous page"
              disabled={first === 0}
              onClick={() => onGo(first - PAGE_ROWS)}
            />
            <span>
              {count(first + 1)} to {count(Math.min(rows.count, first + PAGE_ROWS))}
            </span>
            <IconButton
              icon={ChevronRight}
              label="Next page"
              disabled={first + PAGE_ROWS >= rows.count}
              onClick={() => onGo(first + PAGE_ROWS)}
            />
          </>
        )}
        {isOpen && (
          <Dialog title={name} shape="wide" onClose={() => setOpen(false)}>
            <Code label="Value" text={value ?? ""} />
          </Dialog>
        )}
      </div>
    )
  );
}
