// The users, roles and grants that the user may see.

import * as quote from "../api/quoting";
import { type Entry, query } from "../api/sql";
import { type Load, useLoad } from "../state/useLoad";
import type { Field } from "../ui/Fields";

export type User = Entry<"name" | "is_disabled" | "has_password" | "workspaces">;
export type Role = Entry<"name" | "workspace" | "comment">;
export type Grant = Entry<
  "grantee" | "grantee_type" | "privilege" | "object_type" | "object_name" | "workspace" | "is_grantable" | "granted_by"
>;

function useList<Key extends string>(sql: string): Load<Entry<Key>[]> {
  return useLoad(sql, (signal) => query<Key>(sql, signal));
}

export function useUsers(): Load<User[]> {
  return useList("SHOW USERS");
}

export function useRoles(): Load<Role[]> {
  return useList("SHOW ROLES");
}

export function useGrants(): Load<Grant[]> {
  return useList("SHOW GRANTS");
}

/** The fields that name a grantee. It is typed, since an owner may grant to users whom they may not list. */
export const GRANTEE_FIELDS: readonly Field<"granteeKind" | "grantee">[] = [
  {
    name: "granteeKind",
    label: "To a",
    options: [
      ["USER", "user"],
      ["ROLE", "role"],
    ],
  },
  { name: "grantee", label: "Named" },
];

export function granteeOf({ granteeKind = "", grantee = "" }: { granteeKind?: string; grantee?: string }): string {
  return `${granteeKind} ${quote.name(grantee.trim())}`;
}
