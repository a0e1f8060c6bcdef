import { Play } from "lucide-react";
import type { ReactNode } from "react";
import { assetHref, describe, type Facts, lastName } from "../api/assets";
import * as quote from "../api/quoting";
import { go, href, Link, useParameter } from "../state/router";
import { useLoad } from "../state/useLoad";
import { Action, Drop, SuspendOrResume } from "../ui/Action";
import { Code } from "../ui/Code";
import { Figures, Page, Section } from "../ui/Page";
import { Failure, Loading } from "../ui/States";
import { Ago, Badge } from "../ui/Table";
import { Runs } from "./Runs";
import { EditTask } from "./TaskEditor";
import { TaskGraph } from "./TaskGraph";

function Backfill({ task, timeZone }: { task: string; timeZone: string }): ReactNode {
  const time = (typed: string): string => quote.text(typed.replace("T", " "));
  return (
    <Action
      label="Backfill"
      title="Backfill"
      description={`The graph runs once for each time of its schedule, with both ends included. The times are those of ${timeZone}.`}
      fields={[
        { name: "from", label: "From", kind: "datetime-local" },
        { name: "to", label: "To", kind: "datetime-local" },
      ]}
      sql={({ from, to }) =>
        `SET timezone = ${quote.text(timeZone)};\nEXECUTE TASK ${task} FROM ${time(from)} TO ${time(to)}`
      }
    />
  );
}

function Overview({ path, facts }: { path: quote.Path; facts: Facts }): ReactNode {
  const fact = (name: string): string => facts.get(name) ?? "";
  return (
    <>
      {fact("comment") && <p>{fact("comment")}</p>}
      <Figures
        figures={{
          Schedule: fact("schedule").replace("USING CRON ", ""),
          "Next run": fact("next_time") && <Ago time={fact("next_time")} />,
          "Last run": fact("last_time") && <Ago time={fact("last_time")} />,
          Language: fact("language"),
          Owner: fact("owner"),
        }}
      />
      <TaskGraph path={path} />
      <Section title="Runs">
        <Runs path={path} />
      </Section>
      {fact("definition") && (
        <Section title="What it runs">
          <Code label="Definition" text={fact("definition")} />
        </Section>
      )}
    </>
  );
}

export function TaskPage({ path }: { path: quote.Path }): ReactNode {
  const task = quote.path(path);
  const [tab] = useParameter("tab");
  const { value: facts, error, earlier } = useLoad(task, (signal) => describe("TASK", path, signal), 3);
  // What the user has typed outlasts a failure to load.
  const known = facts ?? earlier;
  const tabs = [
    { label: "Runs", to: assetHref({ path, type: "task" }), isCurrent: tab !== "edit" },
    { label: "Edit", to: assetHref({ path, type: "task" }, "edit"), isCurrent: tab === "edit" },
  ];
  const actions = facts && (
    <>
      <SuspendOrResume object={`TASK ${task}`} isSuspended={facts.get("state") === "SUSPENDED"} />
      {facts.has("schedule") && <Backfill task={task} timeZone={facts.get("time zone") ?? "UTC"} />}
      <Drop kind="task" name={lastName(path)} quoted={task} onDone={() => go(href(["tasks"]))} />
      <Action
        label="Run now"
        icon={Play}
        look="primary"
        title={`Run ${lastName(path)} now?`}
        verb="Run"
        description="The tasks after it run too."
        sql={() => `EXECUTE TASK ${task}`}
      />
    </>
  );
  return (
    <Page
      title={lastName(path)}
      above={<Link to={href(["tasks"])}>Tasks</Link>}
      beside={<Badge state={facts?.get("state") ?? ""} />}
      tabs={tabs}
      actions={actions}
    >
      {error ? <Failure error={error} /> : !facts && <Loading />}
      {tab === "edit"
        ? known && <EditTask path={path} facts={known} />
        : facts && <Overview path={path} facts={facts} />}
    </Page>
  );
}
