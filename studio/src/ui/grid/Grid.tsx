// The rows of a query. Only the cells in view are in the page.
// biome-ignore-all lint/a11y/useSemanticElements: The elements of a table cannot be placed freely.
// biome-ignore-all lint/a11y/useFocusableInteractive: The grid has the focus, and names its active cell.

import { useVirtualizer } from "@tanstack/react-virtual";
import { ArrowDown, ArrowUp } from "lucide-react";
import { type KeyboardEvent, type ReactNode, useEffect, useId, useLayoutEffect, useRef, useState } from "react";
import type { Cell, Column, Rows } from "../../api/rows";
import { isSortable, type Order } from "../../data/order";
import { familyOf } from "../../data/types";
import { copy } from "../transfer";
import { GridFooter, PAGE_ROWS } from "./GridFooter";
import { afterKey, boundsOf, type Point, type Selection, textOf } from "./selection";

const ROW_HEIGHT = 27;
const HEADER_HEIGHT = 44;
const CHARACTER_WIDTH = 7.7;
const MAX_SHOWN_CHARACTERS = 48;

/** The width that a cell needs. The digits of a number are never cut. */
function widthOf(text: Cell): number {
  return Math.ceil(Math.min((text ?? "NULL").length, MAX_SHOWN_CHARACTERS) * CHARACTER_WIDTH) + 24;
}

interface HeaderProps {
  column: Column;
  direction: "ascending" | "descending" | undefined;
  onSort: (() => void) | undefined;
}

function Header({ column, direction, onSort }: HeaderProps): ReactNode {
  const Arrow = direction === "ascending" ? ArrowUp : ArrowDown;
  return (
    <button type="button" tabIndex={-1} disabled={!onSort} onClick={onSort} title={`${column.name}: ${column.type}`}>
      <span>
        {direction && <Arrow aria-hidden />}
        {column.name}
      </span>
      <small>{column.type}</small>
    </button>
  );
}

interface GridProps {
  label: string;
  rows: Rows;
  order?: Order | undefined;
  /** Without it, the rows cannot be sorted. */
  onSort?: ((order: Order | undefined) => void) | undefined;
}

export function Grid({ label, rows, order, onSort }: GridProps): ReactNode {
  const id = useId();
  const viewport = useRef<HTMLDivElement>(null);
  const [selection, setSelection] = useState<Selection>();
  const [widths, setWidths] = useState(() =>
    rows.columns.map(({ name, type }) => Math.max(widthOf(name) + 18, widthOf(type.slice(0, 18)), 72)),
  );
  // Browsers limit the height of an element, so the rows come in pages. The page is that of the active cell.
  const first = Math.floor((selection?.focus[0] ?? 0) / PAGE_ROWS) * PAGE_ROWS;
  const gutter = widthOf(String(rows.count));
  const vertical = useVirtualizer({
    count: Math.min(PAGE_ROWS, rows.count - first),
    getScrollElement: () => viewport.current,
    estimateSize: () => ROW_HEIGHT,
    paddingStart: HEADER_HEIGHT,
    scrollPaddingStart: HEADER_HEIGHT,
    overscan: 8,
  });
  const horizontal = useVirtualizer({
    horizontal: true,
    count: rows.columns.length,
    getScrollElement: () => viewport.current,
    estimateSize: (index) => widths[index] ?? 0,
    paddingStart: gutter,
    scrollPaddingStart: gutter,
    overscan: 4,
  });
  const shownRows = vertical.getVirtualItems().map((item) => ({ ...item, cells: rows.row(first + item.index) }));
  const shownColumns = horizontal.getVirtualItems();

  // A column widens when a longer value comes into view.
  useLayoutEffect(() => {
    const needed = widths.map((width, index) =>
      Math.max(width, ...shownRows.map(({ cells }) => widthOf(cells[index] ?? null))),
    );
    if (needed.some((width, index) => width !== widths[index])) {
      setWidths(needed);
    }
  });
  // biome-ignore lint/correctness/useExhaustiveDependencies: The virtualizer reads the widths through `estimateSize`.
  useLayoutEffect(() => horizontal.measure(), [horizontal, widths]);
  useEffect(() => {
    if (selection) {
      vertical.scrollToIndex(selection.focus[0] % PAGE_ROWS);
      horizontal.scrollToIndex(selection.focus[1]);
    }
  }, [selection, vertical, horizontal]);

  const sorterOf = (column: number): (() => void) | undefined => {
    const isThis = order?.column === column;
    const next = isThis && order.isDescending ? undefined : { column, isDescending: isThis };
    const described = rows.columns[column];
    return onSort && described && isSortable(described) ? () => onSort(next) : undefined;
  };
  const select = (point: Point, isExtending: boolean): void =>
    setSelection({ anchor: isExtending && selection ? selection.anchor : point, focus: point });
  const onKeyDown = (event: KeyboardEvent): void => {
    if (rows.count === 0) {
      return;
    }
    const current = selection ?? { anchor: [0, 0], focus: [0, 0] };
    const moved = afterKey(current, event, rows);
    const hasControl = event.ctrlKey || event.metaKey;
    if (moved) {
      setSelection(selection || !event.key.startsWith("Arrow") || hasControl ? moved : current);
    } else if (event.key === "c" && hasControl) {
      copy(textOf(rows, boundsOf(current), false));
    } else if (event.key === "s" && !hasControl) {
      sorterOf(current.focus[1])?.();
    } else {
      return;
    }
    event.preventDefault();
  };
  const bounds = selection && boundsOf(selection);
  const classOf = (row: number, column: number, cell: Cell): string => {
    const isSelected =
      bounds && row >= bounds.top && row <= bounds.bottom && column >= bounds.left && column <= bounds.right;
    const isActive = selection?.focus[0] === row && selection.focus[1] === column;
    const family = familyOf(rows.columns[column]?.type ?? "");
    return [family, cell === null && "null", isSelected && "selected", isActive && "active"].filter(Boolean).join(" ");
  };

  return (
    <div className="grid">
      <div
        ref={viewport}
        role="grid"
        tabIndex={0}
        aria-label={label}
        aria-rowcount={rows.count + 1}
        aria-colcount={rows.columns.length + 1}
        aria-activedescendant={selection && `${id}-${selection.focus.join("-")}`}
        onKeyDown={onKeyDown}
      >
        <div role="rowgroup" style={{ height: vertical.getTotalSize(), width: horizontal.getTotalSize() }}>
          <div role="row" className="head" aria-rowindex={1} style={{ height: HEADER_HEIGHT }}>
            <div role="columnheader" className="gutter" style={{ width: gutter }}>
              <span className="unseen">Row</span>
            </div>
            {shownColumns.map(({ index, start, size }) => {
              const column = rows.columns[index] ?? { name: "", type: "" };
              const direction = order?.column === index ? (order.isDescending ? "descending" : "ascending") : undefined;
              return (
                <div
                  key={index}
                  role="columnheader"
                  aria-sort={direction}
                  className={familyOf(column.type)}
                  style={{ left: start, width: size }}
                >
                  <Header column={column} direction={direction} onSort={sorterOf(index)} />
                </div>
              );
            })}
          </div>
          {shownRows.map(({ index: position, start: top, cells }) => (
            <div key={position} role="row" aria-rowindex={first + position + 2} style={{ top, height: ROW_HEIGHT }}>
              <div role="rowheader" className="gutter" style={{ width: gutter }}>
                {first + position + 1}
              </div>
              {shownColumns.map(({ index, start, size }) => (
                <div
                  key={index}
                  id={`${id}-${first + position}-${index}`}
                  role="gridcell"
                  className={classOf(first + position, index, cells[index] ?? null)}
                  style={{ left: start, width: size }}
                  onMouseDown={(event) => select([first + position, index], event.shiftKey)}
                  onMouseEnter={(event) => event.buttons === 1 && selection && select([first + position, index], true)}
                >
                  {cells[index]?.slice(0, 200).replace(/\r?\n/g, "↵") ?? "NULL"}
                </div>
              ))}
            </div>
          ))}
        </div>
      </div>
      <GridFooter
        rows={rows}
        active={selection?.focus}
        onGo={(row) => select([row, selection?.focus[1] ?? 0], false)}
      />
    </div>
  );
}
