// The page of anything that has rows.

import type { ReactNode } from "react";
import { Readers } from "../../access/Readers";
import { type Asset, assetHref, lastName } from "../../api/assets";
import * as quote from "../../api/quoting";
import { query } from "../../api/sql";
import { capitalized, count, size } from "../../data/format";
import { useParameter } from "../../state/router";
import { useLoad } from "../../state/useLoad";
import { Command } from "../../ui/Action";
import { Code } from "../../ui/Code";
import { QueryGrid } from "../../ui/grid/QueryGrid";
import { FactList, Figures } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import { OpenInWorksheet } from "../../worksheets/OpenInWorksheet";
import { AssetPage } from "../AssetPage";
import { Lineage } from "../Lineage";
import { describeTable, type TableDescription } from "./description";
import { Files, Partitions, Storage } from "./Storage";
import { Versions } from "./Versions";

const SAMPLE_ROWS = 200;
const DERIVED_TYPES = ["dynamic table", "materialized view"];
const STORED_TYPES = ["table", ...DERIVED_TYPES];

function Columns({ description: { columns, facts } }: { description: TableDescription }): ReactNode {
  const figures = {
    Rows: count(facts.get("rows") ?? ""),
    Size: size(facts.get("bytes") ?? ""),
    Version: facts.get("version"),
    "Primary key": facts.get("primary key")?.replace(/^\((.*)\) ENABLE VALIDATE RELY$/s, "$1"),
    Owner: facts.get("owner"),
  };
  return (
    <>
      <Figures figures={figures} />
      <Table
        label="Columns"
        items={columns}
        empty={<Empty title="It has no columns" />}
        columns={[
          { label: "Name", cell: (column) => <strong>{column.column_name}</strong> },
          { label: "Type", kind: "long", cell: (column) => <code>{column.data_type}</code> },
          { label: "Takes NULL", cell: (column) => column.nullable.toLowerCase() },
          { label: "Default", kind: "long", cell: (column) => <code>{column.default}</code> },
          { label: "Comment", kind: "long", cell: (column) => column.comment },
        ]}
      />
    </>
  );
}

function Definition({ asset, description }: { asset: Asset; description: TableDescription }): ReactNode {
  const sql = `SHOW CREATE ${asset.type.toUpperCase()} ${quote.path(asset.path)}`;
  return (
    <>
      <Loaded load={useLoad(sql, (signal) => query<"statement">(sql, signal))}>
        {([row]) => <Code text={row?.statement ?? ""} />}
      </Loaded>
      <FactList facts={[...description.facts].filter(([name]) => name !== "query")} />
    </>
  );
}

interface TablePageProps {
  assets: readonly Asset[];
  asset: Asset;
  isOwn: boolean;
}

export function TablePage({ assets, asset, isOwn }: TablePageProps): ReactNode {
  const { path, type } = asset;
  const table = quote.path(path);
  const load = useLoad(table, (signal) => describeTable(path, signal));
  const sample = `SELECT * FROM ${table} LIMIT ${SAMPLE_ROWS}`;
  const views: Record<string, (description: TableDescription) => ReactNode> = {
    columns: (description) => <Columns description={description} />,
    sample: () => <QueryGrid label="Sample" sql={sample} limit={SAMPLE_ROWS} empty="It has no rows" />,
    ...(isOwn &&
      STORED_TYPES.includes(type) && {
        partitions: ({ facts }) => <Partitions path={path} facts={facts} />,
        files: () => <Files path={path} />,
        storage: ({ facts }) => <Storage path={path} facts={facts} />,
        history: () => <Versions asset={asset} />,
      }),
    lineage: ({ columns }) => (
      <Lineage assets={assets} asset={asset} columns={columns.map((column) => column.column_name)} />
    ),
    access: () => <Readers path={path} />,
    ...(isOwn && { definition: (description) => <Definition asset={asset} description={description} /> }),
  };
  const [wanted] = useParameter("tab");
  const current = Object.hasOwn(views, wanted) ? wanted : "columns";
  const tabs = Object.keys(views).map((tab) => ({
    label: capitalized(tab),
    to: assetHref(asset, tab),
    isCurrent: tab === current,
  }));
  const actions = (
    <>
      {DERIVED_TYPES.includes(type) && <Command label="Refresh" sql={`REFRESH ${type.toUpperCase()} ${table}`} />}
      <OpenInWorksheet label="Query" title={lastName(path)} sql={sample} />
    </>
  );
  // Of a name that leads nowhere, the page has only the error.
  return !isOwn && !load.value ? (
    <div className="page-body">
      <Loaded load={load}>{() => null}</Loaded>
    </div>
  ) : (
    <AssetPage asset={asset} isOwn={isOwn} tabs={tabs} actions={actions}>
      <Loaded load={load}>{(description) => views[current]?.(description)}</Loaded>
    </AssetPage>
  );
}
