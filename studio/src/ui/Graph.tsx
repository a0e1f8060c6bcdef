// A directed graph, which dagre lays out. Its nodes are ordinary elements, so their links work by keyboard.

import dagre from "@dagrejs/dagre";
import { ZoomIn, ZoomOut } from "lucide-react";
import { type ReactNode, useId, useLayoutEffect, useMemo, useRef, useState } from "react";
import { count } from "../data/format";
import { IconButton } from "./Page";
import { Notice } from "./States";

const MAX_NODES = 400;
const MARGIN = 20;
const MIN_FITTING_SCALE = 0.75;

export interface GraphNode {
  readonly id: string;
  readonly content: ReactNode;
  readonly isCurrent?: boolean;
}

export interface GraphEdge {
  readonly from: string;
  readonly to: string;
}

interface Point {
  readonly x: number;
  readonly y: number;
}

interface Layout {
  readonly width: number;
  readonly height: number;
  readonly centers: readonly Point[];
  readonly curves: readonly string[];
}

type Direction = "LR" | "BT";
type Size = readonly [width: number, height: number];

/** A smooth line from the first point to the last, which bends towards the others. */
function curve([start, ...rest]: readonly Point[]): string {
  const steps = rest.map((point, index) => {
    const next = rest[index + 1];
    return next
      ? `Q${point.x},${point.y} ${(point.x + next.x) / 2},${(point.y + next.y) / 2}`
      : `L${point.x},${point.y}`;
  });
  return `M${start?.x},${start?.y} ${steps.join(" ")}`;
}

function layOut(nodeCount: number, links: readonly number[][], direction: Direction, [width, height]: Size): Layout {
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({
    rankdir: direction,
    nodesep: 18,
    ranksep: direction === "LR" ? 56 : 22,
    marginx: MARGIN,
    marginy: MARGIN,
  });
  const ids = Array.from({ length: nodeCount }, (_, index) => `node ${index}`);
  for (const id of ids) {
    graph.setNode(id, { width, height });
  }
  for (const [from, to] of links) {
    graph.setEdge(`node ${from}`, `node ${to}`, {});
  }
  dagre.layout(graph);
  return {
    width: graph.graph().width ?? 0,
    height: graph.graph().height ?? 0,
    centers: ids.map((id) => graph.node(id)),
    curves: graph.edges().map((edge) => curve(graph.edge(edge).points)),
  };
}

interface GraphProps {
  label: string;
  nodes: readonly GraphNode[];
  edges: readonly GraphEdge[];
  direction: Direction;
  nodeSize: Size;
}

function Drawing({ label, nodes, edges, direction, nodeSize }: GraphProps): ReactNode {
  const arrow = useId();
  const viewport = useRef<HTMLElement>(null);
  const [scale, setScale] = useState(1);
  const positions = new Map(nodes.map(({ id }, index) => [id, index]));
  const links = edges.map(({ from, to }) => [positions.get(from) ?? -1, positions.get(to) ?? -1]);
  // A graph that is loaded again keeps its layout, unless its shape has changed.
  const shape = JSON.stringify([nodes.length, links.filter((link) => !link.includes(-1)), direction, nodeSize]);
  const layout = useMemo(() => layOut(...(JSON.parse(shape) as Parameters<typeof layOut>)), [shape]);
  useLayoutEffect(() => {
    setScale(Math.max(MIN_FITTING_SCALE, Math.min(1, (viewport.current?.clientWidth ?? 0) / layout.width)));
  }, [layout]);
  const [width, height] = nodeSize;
  return (
    <div className="graph">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: It scrolls, which must work by keyboard. */}
      <section ref={viewport} aria-label={label} tabIndex={0}>
        <div style={{ width: layout.width, height: layout.height, zoom: scale }}>
          <svg width={layout.width} height={layout.height} aria-hidden="true">
            <marker id={arrow} viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto">
              <polygon points="0,0 8,4 0,8" />
            </marker>
            {layout.curves.map((path) => (
              <path key={path} d={path} markerEnd={`url(#${arrow})`} />
            ))}
          </svg>
          {nodes.map(({ id, content, isCurrent }, index) => {
            const { x, y } = layout.centers[index] ?? { x: 0, y: 0 };
            return (
              <div
                key={id}
                className={isCurrent ? "node current" : "node"}
                style={{ left: x - width / 2, top: y - height / 2, width, height }}
              >
                {content}
              </div>
            );
          })}
        </div>
      </section>
      <div className="zoom">
        <IconButton icon={ZoomOut} label="Zoom out" onClick={() => setScale(Math.max(0.2, scale / 1.25))} />
        <IconButton icon={ZoomIn} label="Zoom in" onClick={() => setScale(Math.min(2, scale * 1.25))} />
      </div>
    </div>
  );
}

export function Graph(props: GraphProps): ReactNode {
  if (props.nodes.length > MAX_NODES) {
    return (
      <Notice>
        This graph has {count(props.nodes.length)} nodes, and at most {MAX_NODES} are drawn.
      </Notice>
    );
  }
  return <Drawing {...props} />;
}
