import type { ReactNode } from "react";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { useLoad } from "../state/useLoad";
import { Action, Drop } from "../ui/Action";
import { AssetLink } from "../ui/AssetLink";
import { NewNamed } from "../ui/NewNamed";
import { Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { LoadedTable } from "../ui/Table";

function Buttons({ name }: { name: string }): ReactNode {
  const change =
    (verb: string) =>
    ({ user }: { user: string }): string =>
      `ALTER WORKSPACE ${quote.name(name)} ${verb} USER ${quote.name(user.trim())}`;
  return (
    name !== "default" && (
      <>
        <Action
          label="Add a member"
          title={`Add a member to ${name}`}
          verb="Add"
          fields={[{ name: "user", label: "User" }]}
          sql={change("ADD")}
        />
        <Action
          label="Remove a member"
          title={`Remove a member from ${name}`}
          verb="Remove"
          description="Their grants in it no longer count."
          fields={[{ name: "user", label: "User" }]}
          sql={change("REMOVE")}
        />
        <Drop
          kind="workspace"
          name={name}
          quoted={quote.name(name)}
          consequence="Its roles and grants go. Its home catalog stays."
        />
      </>
    )
  );
}

export function Workspaces(): ReactNode {
  return (
    <Section title="Workspaces" actions={<NewNamed kind="workspace" />}>
      <LoadedTable
        label="Workspaces"
        load={useLoad("workspaces", (signal) => query<"name" | "home_catalog" | "users">("SHOW WORKSPACES", signal))}
        keyOf={({ name }) => name}
        empty={<Empty title="There are no workspaces" />}
        columns={[
          { label: "Name", cell: ({ name }) => <strong>{name}</strong> },
          {
            label: "Home catalog",
            cell: (own) => own.home_catalog && <AssetLink type="catalog" path={[own.home_catalog]} />,
          },
          { label: "Members", kind: "long", cell: ({ name, users }) => (name === "default" ? "everybody" : users) },
          { label: "Actions", kind: "buttons", cell: ({ name }) => <Buttons name={name} /> },
        ]}
      />
    </Section>
  );
}
