import { Plus } from "lucide-react";
import type { ReactNode } from "react";
import * as quote from "../api/quoting";
import { Action } from "./Action";

/** The button that creates something which needs only a name. */
export function NewNamed({ kind, parent = [] }: { kind: string; parent?: quote.Path }): ReactNode {
  return (
    <Action
      label={`New ${kind}`}
      icon={Plus}
      title={`New ${kind}`}
      verb="Create"
      fields={[{ name: "name", label: "Name" }]}
      sql={({ name }) => `CREATE ${kind.toUpperCase()} ${quote.path([...parent, name.trim()])}`}
    />
  );
}
