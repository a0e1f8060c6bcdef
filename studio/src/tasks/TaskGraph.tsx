import type { ReactNode } from "react";
import { assetHref } from "../api/assets";
import * as quote from "../api/quoting";
import { Link } from "../state/router";
import { useLoad } from "../state/useLoad";
import { shortName } from "../ui/AssetLink";
import { Graph, type GraphEdge } from "../ui/Graph";
import { Badge } from "../ui/Table";
import { loadTasks, predecessorsOf } from "./definition";

function idOf(path: quote.Path): string {
  return quote.path(path).toLowerCase();
}

/** The ids of the nodes that edges lead to from `start`, in either direction. */
function connected(start: string, edges: readonly GraphEdge[]): Set<string> {
  const found = new Set([start]);
  for (const id of found) {
    for (const { from, to } of edges.filter((edge) => edge.from === id || edge.to === id)) {
      found.add(from).add(to);
    }
  }
  return found;
}

/** The graph that a task belongs to, with the last result of each task. A task that stands alone has none. */
export function TaskGraph({ path }: { path: quote.Path }): ReactNode {
  const { value: tasks = [] } = useLoad("tasks", loadTasks, 3);
  const edges = tasks.flatMap((task) =>
    predecessorsOf(task.after)
      .filter((before) => before.length === 3)
      .map((before) => ({ from: idOf(before), to: idOf(task.path) })),
  );
  const members = connected(idOf(path), edges);
  const nodes = tasks
    .filter((task) => members.has(idOf(task.path)))
    .map((task) => ({
      id: idOf(task.path),
      isCurrent: idOf(task.path) === idOf(path),
      content: (
        <Link to={assetHref({ path: task.path, type: "task" })}>
          <span>
            <strong>{shortName(task.path)}</strong>
            <small>{task.state.toLowerCase()}</small>
          </span>
          <Badge state={task.last_state} />
        </Link>
      ),
    }));
  return (
    nodes.length > 1 && (
      <div className="card">
        <Graph label="Graph of tasks" nodes={nodes} edges={edges} direction="LR" nodeSize={[230, 50]} />
      </div>
    )
  );
}
