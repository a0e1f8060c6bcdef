import { SearchX } from "lucide-react";
import type { ReactNode } from "react";
import { type Asset, externalCatalogs, ofTypes, pathOfJoined, TYPES_WITH_ROWS } from "../api/assets";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { useLoad, useSettled } from "../state/useLoad";
import { AssetLink } from "../ui/AssetLink";
import { Page, Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { LoadedTable } from "../ui/Table";

/** `search_catalog` does not look into other systems, so each of those is asked for the names of its tables. */
function ExternalMatches({ catalog, words }: { catalog: string; words: string }): ReactNode {
  const conditions = words
    .trim()
    .split(/\s+/)
    .map((word) => `contains(lower(table_schema || '.' || table_name), lower(${quote.text(word)}))`);
  const sql = `SELECT table_schema, table_name FROM ${quote.name(catalog)}.information_schema.tables WHERE ${conditions.join(" AND ")} ORDER BY ALL`;
  return (
    <Section title={`In the external catalog ${catalog}`}>
      <LoadedTable
        label={`Matches in ${catalog}`}
        load={useLoad(sql, (signal) => query<"table_schema" | "table_name">(sql, signal))}
        empty={<Empty title="No table has these words in its name" />}
        columns={[
          {
            label: "Table",
            cell: (table) => <AssetLink type="table" path={[catalog, table.table_schema, table.table_name]} />,
          },
        ]}
      />
    </Section>
  );
}

export function Search({ assets, words: typed }: { assets: readonly Asset[]; words: string }): ReactNode {
  const words = useSettled(typed);
  const sql = `FROM search_catalog(${quote.text(words)})`;
  const load = useLoad(sql, (signal) => query<"name" | "type" | "column_name" | "matched" | "comment">(sql, signal));
  const link = (name: string, type: string): ReactNode => {
    const holder =
      type === "column" ? ofTypes(assets, ...TYPES_WITH_ROWS).find(({ path }) => path.join(".") === name) : undefined;
    return <AssetLink type={holder?.type ?? type} path={holder?.path ?? pathOfJoined(assets, name, type)} />;
  };
  return (
    <Page title="Search">
      <LoadedTable
        label="Matches"
        load={load}
        empty={<Empty icon={SearchX} title="Nothing in this lake has all these words" />}
        columns={[
          { label: "Asset", cell: ({ name, type }) => link(name, type) },
          { label: "Column", cell: (match) => match.column_name },
          { label: "Found in its", cell: (match) => match.matched },
          { label: "Comment", kind: "long", cell: (match) => match.comment },
        ]}
      />
      {externalCatalogs(assets).map((catalog) => (
        <ExternalMatches key={catalog} catalog={catalog} words={words} />
      ))}
    </Page>
  );
}
