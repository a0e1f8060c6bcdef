import { Plus, Users as UsersIcon } from "lucide-react";
import type { ReactNode } from "react";
import { credentials } from "../api/http";
import * as quote from "../api/quoting";
import { Action, Command, Drop } from "../ui/Action";
import type { Field } from "../ui/Fields";
import { Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { Badge, LoadedTable } from "../ui/Table";
import { type User, useGrants, useRoles, useUsers } from "./lists";

const PASSWORD: Field<"password"> = { name: "password", label: "Password", kind: "secret" };

function Buttons({ name, is_disabled }: User): ReactNode {
  const user = quote.name(name);
  return (
    <>
      <Action
        label="Set password"
        title={`A new password for ${name}`}
        description="Their tokens, and so their logins to Studio, last until they expire or are dropped."
        fields={[PASSWORD]}
        sql={({ password }) => `ALTER USER ${user} SET PASSWORD ${quote.text(password)}`}
      />
      {is_disabled === "true" ? (
        <Command label="Enable" sql={`ALTER USER ${user} ENABLE`} />
      ) : (
        <Action
          label="Disable"
          title={`Disable ${name}?`}
          description="They lose all rights until they are enabled again."
          sql={() => `ALTER USER ${user} DISABLE`}
        />
      )}
      <Drop
        kind="user"
        name={name}
        quoted={user}
        consequence="Their grants, their tokens and their own volume with its worksheets go too."
      />
    </>
  );
}

export function Users(): ReactNode {
  const { value: roles = [] } = useRoles();
  const { value: grants = [] } = useGrants();
  const rolesOf = ({ name }: User): string =>
    grants
      .filter(
        (grant) =>
          grant.grantee_type === "user" &&
          grant.grantee === name &&
          grant.object_type === "role" &&
          grant.privilege === "USE",
      )
      .map((grant) =>
        ["", "default"].includes(grant.workspace) ? grant.object_name : `${grant.object_name} in ${grant.workspace}`,
      )
      .join(", ");
  const creation = (
    <Action
      label="New user"
      icon={Plus}
      look="primary"
      title="New user"
      verb="Create"
      fields={[
        { name: "name", label: "Name" },
        { ...PASSWORD, isOptional: true },
        {
          name: "role",
          label: "Role in this workspace",
          isOptional: true,
          options: [["", "none"], ...roles.map(({ name }) => name).filter((name) => name.startsWith("workspace_"))],
        },
      ]}
      sql={({ name, password, role }) => {
        const user = quote.name(name.trim());
        const created = `CREATE USER ${user}${password && ` PASSWORD ${quote.text(password)}`}`;
        const { workspace } = credentials.get();
        const joined =
          workspace && workspace !== "default" ? `;\nALTER WORKSPACE ${quote.name(workspace)} ADD USER ${user}` : "";
        return role ? `${created}${joined};\nGRANT ROLE ${quote.name(role)} TO USER ${user}` : created;
      }}
    />
  );
  return (
    <Section title="Users" actions={creation}>
      <LoadedTable
        label="Users"
        load={useUsers()}
        keyOf={({ name }) => name}
        empty={
          <Empty icon={UsersIcon} title="There are no users yet">
            Create one for each person who is to work with this lake through its server.
          </Empty>
        }
        columns={[
          { label: "Name", cell: ({ name }) => <strong>{name}</strong> },
          { label: "State", cell: (user) => <Badge state={user.is_disabled === "true" ? "DISABLED" : "ACTIVE"} /> },
          { label: "Workspaces", kind: "long", cell: (user) => user.workspaces },
          { label: "Roles", kind: "long", cell: rolesOf },
          { label: "Actions", kind: "buttons", cell: (user) => <Buttons {...user} /> },
        ]}
      />
    </Section>
  );
}
