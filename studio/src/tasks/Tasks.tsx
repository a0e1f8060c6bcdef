import { CalendarClock, Plus } from "lucide-react";
import type { ReactNode } from "react";
import * as quote from "../api/quoting";
import { go, href } from "../state/router";
import { useLoad } from "../state/useLoad";
import { AssetLink, shortName } from "../ui/AssetLink";
import { Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Part, TabbedModule } from "../ui/TabbedModule";
import { Ago, Badge, LoadedTable } from "../ui/Table";
import { loadTasks, predecessorsOf } from "./definition";
import { Runs } from "./Runs";
import { NewTask } from "./TaskEditor";
import { TaskPage } from "./TaskPage";

function AllTasks(): ReactNode {
  return (
    <Section
      title="Tasks"
      actions={
        <button type="button" className="primary" onClick={() => go(href(["tasks", "new"]))}>
          <Plus aria-hidden />
          New task
        </button>
      }
    >
      <LoadedTable
        label="Tasks"
        load={useLoad("tasks", loadTasks, 5)}
        empty={
          <Empty icon={CalendarClock} title="There are no tasks">
            A task runs SQL, Python or a shell script on a schedule, or after other tasks.
          </Empty>
        }
        columns={[
          { label: "Name", cell: ({ path }) => <AssetLink path={path} type="task" /> },
          { label: "State", cell: ({ state }) => <Badge state={state} /> },
          {
            label: "Runs",
            kind: "long",
            cell: ({ schedule, after }) =>
              after
                ? `after ${predecessorsOf(after).map(shortName).join(", ")}`
                : schedule.replace("USING CRON ", "") || "by hand",
          },
          { label: "Last run", cell: (task) => <Badge state={task.last_state} /> },
          { label: "When", cell: (task) => <Ago time={task.last_time} /> },
          { label: "Next run", cell: (task) => <Ago time={task.next_time} /> },
        ]}
      />
    </Section>
  );
}

const PARTS: readonly Part[] = [
  { id: "all", label: "Tasks", Content: AllTasks },
  { id: "runs", label: "Runs", Content: Runs },
];

export function Tasks({ path: [part, ...rest] }: { path: quote.Path }): ReactNode {
  if (part === "new") {
    return <NewTask />;
  }
  return part === "task" ? (
    <TaskPage key={quote.path(rest)} path={rest} />
  ) : (
    <TabbedModule module="tasks" title="Tasks" parts={PARTS} current={part} />
  );
}
