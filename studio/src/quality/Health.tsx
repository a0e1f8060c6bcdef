import { CircleCheck } from "lucide-react";
import type { ReactNode } from "react";
import { useLoad } from "../state/useLoad";
import { AssetLink } from "../ui/AssetLink";
import { Empty, Failure, Loaded } from "../ui/States";
import { Badge, Table } from "../ui/Table";
import { findTroubles } from "./troubles";

export function Health(): ReactNode {
  return (
    <Loaded load={useLoad("troubles", findTroubles, 5)}>
      {({ troubles, unknown }) => (
        <>
          {unknown.map((problem) => (
            <Failure key={problem} error={problem} />
          ))}
          {(troubles.length > 0 || unknown.length === 0) && (
            <Table
              label="Failing or late"
              items={troubles}
              empty={
                <Empty icon={CircleCheck} title="Nothing is failing or late">
                  This covers the tasks, rules, alerts, syncs, pipes, streams and derived tables whose state you may
                  see.
                </Empty>
              }
              columns={[
                { label: "Name", cell: ({ path, type }) => <AssetLink path={path} type={type} /> },
                { label: "Type", cell: ({ type }) => type },
                { label: "State", cell: ({ state }) => <Badge state={state} /> },
                { label: "Why", kind: "long", cell: ({ detail }) => detail },
              ]}
            />
          )}
        </>
      )}
    </Loaded>
  );
}
