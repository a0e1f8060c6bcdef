import { type ReactNode, useState } from "react";
import { notedStatements } from "../api/sql";
import { useStore } from "../state/store";
import { Code } from "../ui/Code";
import { Dialog } from "../ui/Dialog";
import { Switch } from "../ui/Page";
import { Empty } from "../ui/States";

const FILTERS = ["Everything", "Actions"] as const;

export function SqlLog({ onClose }: { onClose: () => void }): ReactNode {
  const [filter, setFilter] = useState<(typeof FILTERS)[number]>("Everything");
  const statements = useStore(notedStatements).filter(({ isAction }) => isAction || filter === "Everything");
  return (
    <Dialog title="The SQL behind the console" shape="drawer" onClose={onClose}>
      <p>These statements have filled its pages and carried out your actions. The newest comes first.</p>
      <Switch label="Which statements" options={FILTERS} value={filter} onChange={setFilter} />
      {statements.length === 0 && <Empty title="Nothing has been run yet" />}
      {statements.map(({ sql, isAction, time }) => (
        <div key={sql}>
          <small>
            {isAction ? "Action" : "Query"} at {time.toLocaleTimeString()}
          </small>
          <Code text={sql} />
        </div>
      ))}
    </Dialog>
  );
}
