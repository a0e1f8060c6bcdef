// The rows of a result. Each value stays the text that the server wrote, and never passes through a JavaScript number.

export interface Column {
  readonly name: string;
  readonly type: string;
}

/** The text of a value, or null for NULL. A nested value is its JSON. */
export type Cell = string | null;

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},]/gs;

function cellOf(json: string): Cell {
  if (json.startsWith('"')) {
    return json.includes("\\") ? JSON.parse(json) : json.slice(1, -1);
  }
  return json === "null" ? null : json;
}

/** The first `count` values of a row, which is a JSON array without spaces between its parts. */
export function splitRow(line: string, count: number): Cell[] {
  const cells: Cell[] = [];
  let depth = 0;
  let start = 1;
  TOKEN.lastIndex = 1;
  while (cells.length < count && TOKEN.test(line)) {
    const sign = line[TOKEN.lastIndex - 1];
    if (sign === "[" || sign === "{") {
      depth += 1;
    } else if (depth > 0 && (sign === "]" || sign === "}")) {
      depth -= 1;
    } else if (depth === 0 && sign !== '"') {
      cells.push(cellOf(line.slice(start, TOKEN.lastIndex - 1)));
      start = TOKEN.lastIndex;
    }
  }
  return cells;
}

/** A row is kept as its line of JSON, and is split only when it is looked at. */
export class Rows {
  constructor(
    readonly columns: readonly Column[],
    readonly lines: readonly string[],
    /** `lines` may grow while a result arrives, and only so many of them belong to these rows. */
    readonly count: number = lines.length,
  ) {}

  row(position: number): Cell[] {
    return splitRow(this.lines[position] ?? "[]", this.columns.length);
  }

  column(index: number): Cell[] {
    return Array.from({ length: this.count }, (_, row) => splitRow(this.lines[row] ?? "", index + 1)[index] ?? null);
  }

  reordered(positions: ArrayLike<number>): Rows {
    return new Rows(
      this.columns,
      Array.from(positions, (position) => this.lines[position] ?? ""),
    );
  }
}
