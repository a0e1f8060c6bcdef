// Where the rows of a table, or the values of one of its columns, come from and go.

import { Workflow } from "lucide-react";
import type { ReactNode } from "react";
import { type Asset, assetHref, pathOfJoined } from "../api/assets";
import * as quote from "../api/quoting";
import { type Entry, query } from "../api/sql";
import { Link, useParameter } from "../state/router";
import { useLoad } from "../state/useLoad";
import { shortName } from "../ui/AssetLink";
import { Input } from "../ui/Fields";
import { Graph, type GraphEdge, type GraphNode } from "../ui/Graph";
import { iconOf } from "../ui/icons";
import { Empty, Loaded } from "../ui/States";

type Edge = Entry<"source" | "source_column" | "source_type" | "target" | "target_column" | "target_type">;

/** These have no page, as they are outside the lake. */
const OUTSIDE_TYPE = /files|topic/;

function nodeOf(assets: readonly Asset[], name: string, type: string, column: string): GraphNode {
  const Icon = iconOf(type);
  const path = pathOfJoined(assets, name, type);
  const hasPage = path.length === 3 && !OUTSIDE_TYPE.test(type);
  const shown = hasPage ? shortName(path) : name;
  const content = (
    <>
      <Icon aria-hidden />
      <span title={column ? `${name}.${column}` : name}>
        <strong>{column || shown}</strong>
        <small>{column ? shown : type}</small>
      </span>
    </>
  );
  const to = assetHref({ path, type }, "lineage") + (column && `&${new URLSearchParams({ column })}`);
  return {
    id: JSON.stringify([name, column.toLowerCase()]),
    content: hasPage ? <Link to={to}>{content}</Link> : <div>{content}</div>,
  };
}

function graphOf(
  assets: readonly Asset[],
  found: readonly Edge[],
  currentId: string,
): { nodes: GraphNode[]; edges: GraphEdge[] } {
  const nodes = new Map<string, GraphNode>();
  const edges = found.map((edge) => {
    const source = nodeOf(assets, edge.source, edge.source_type, edge.source_column);
    const target = nodeOf(assets, edge.target, edge.target_type, edge.target_column);
    for (const node of [source, target]) {
      nodes.set(node.id, { ...node, isCurrent: node.id === currentId });
    }
    return { from: source.id, to: target.id };
  });
  return { nodes: [...nodes.values()], edges };
}

interface LineageProps {
  assets: readonly Asset[];
  asset: Asset;
  columns: readonly string[];
}

export function Lineage({ assets, asset: { path }, columns }: LineageProps): ReactNode {
  const [column, setColumn] = useParameter("column");
  const start = [quote.path(path), ...(column ? [column] : [])].map(quote.text).join(", ");
  const sql = `FROM lineage(${start}) UNION ALL FROM lineage(${start}, direction => 'downstream')`;
  const load = useLoad(sql, (signal) => query<keyof Edge>(sql, signal));
  const field = {
    name: "column",
    label: "Follow",
    isOptional: true,
    options: [["", "the whole table"] as const, ...columns],
  };
  return (
    <>
      {columns.length > 0 && (
        <div className="fields">
          <Input field={field} value={column} onChange={setColumn} />
        </div>
      )}
      <Loaded load={load}>
        {(found) => (
          <div className="card">
            {found.length === 0 ? (
              <Empty icon={Workflow} title="No lineage is recorded">
                Nothing that you may see has been made from this, and it has been made from nothing that you may see.
              </Empty>
            ) : (
              <Graph
                label="Lineage"
                {...graphOf(assets, found, JSON.stringify([path.join("."), column.toLowerCase()]))}
                direction="LR"
                nodeSize={[210, 50]}
              />
            )}
          </div>
        )}
      </Loaded>
    </>
  );
}
