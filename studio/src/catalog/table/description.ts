import type { Facts } from "../../api/assets";
import * as quote from "../../api/quoting";
import { type Entry, query } from "../../api/sql";

export type TableColumn = Entry<"column_name" | "data_type" | "nullable" | "default" | "comment">;

export interface TableDescription {
  readonly columns: readonly TableColumn[];
  readonly facts: Facts;
}

export async function describeTable(path: quote.Path, signal?: AbortSignal): Promise<TableDescription> {
  const rows = await query<keyof TableColumn>(`DESC EXTENDED ${quote.path(path)}`, signal);
  // A column's name may start with `#` too, but only a column says whether it can be NULL.
  const facts = rows
    .filter(({ nullable }) => !nullable)
    .map((row) => [row.column_name.slice("# ".length), row.data_type] as const);
  return { columns: rows.filter(({ nullable }) => nullable), facts: new Map(facts) };
}
