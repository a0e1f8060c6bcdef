import type { ReactNode } from "react";
import { credentials } from "../api/http";
import * as quote from "../api/quoting";
import { Action, Drop } from "../ui/Action";
import { NewNamed } from "../ui/NewNamed";
import { Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { LoadedTable } from "../ui/Table";
import { GRANTEE_FIELDS, granteeOf, type Role, useGrants, useRoles } from "./lists";

function Buttons({ name, workspace }: Role): ReactNode {
  const place = workspace && ` IN WORKSPACE ${quote.name(workspace)}`;
  return (
    <>
      <Action
        label="Give"
        title={`Give the role ${name}`}
        fields={GRANTEE_FIELDS}
        sql={(values) => `GRANT ROLE ${quote.name(name)} TO ${granteeOf(values)}${place}`}
      />
      {workspace && (
        <Drop
          kind="role"
          name={name}
          quoted={quote.name(name) + place}
          consequence="Whoever has it loses its grants."
        />
      )}
    </>
  );
}

export function Roles(): ReactNode {
  const { value: grants = [] } = useGrants();
  const holders = ({ name, workspace }: Role): string => {
    const places = ["", workspace || credentials.get().workspace || "default"];
    return grants
      .filter(
        (grant) =>
          grant.object_type === "role" &&
          grant.privilege === "USE" &&
          grant.object_name === name &&
          places.includes(grant.workspace),
      )
      .map((grant) => grant.grantee)
      .join(", ");
  };
  return (
    <Section title="Roles in this workspace" actions={<NewNamed kind="role" />}>
      <LoadedTable
        label="Roles"
        load={useRoles()}
        keyOf={({ name, workspace }) => quote.path([workspace, name])}
        empty={<Empty title="There are no roles" />}
        columns={[
          { label: "Name", cell: ({ name }) => <strong>{name}</strong> },
          { label: "What it is for", kind: "long", cell: ({ comment }) => comment },
          { label: "Given to", kind: "long", cell: holders },
          { label: "Actions", kind: "buttons", cell: (role) => <Buttons {...role} /> },
        ]}
      />
    </Section>
  );
}
