import { KeyRound, Plus } from "lucide-react";
import type { ReactNode } from "react";
import { type Asset, ofTypes, useAssets } from "../api/assets";
import * as quote from "../api/quoting";
import { useParameter } from "../state/router";
import { Action } from "../ui/Action";
import { assetOptions } from "../ui/choices";
import type { Field, Values } from "../ui/Fields";
import { Section } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { Table } from "../ui/Table";
import { GRANTEE_FIELDS, type Grant, granteeOf, useGrants } from "./lists";

const MANAGING = ["READ METADATA", "OPERATE", "ALTER", "DROP", "ALL"];
const OF_ROWS = ["SELECT", "INSERT", "UPDATE", "DELETE", "SELECT, INSERT, UPDATE, DELETE"];

/** What the form offers for each kind of object. */
const PRIVILEGES: Readonly<Record<string, readonly string[]>> = {
  table: [...OF_ROWS, ...MANAGING],
  view: ["SELECT", "READ METADATA", "ALTER", "DROP", "ALL"],
  "dynamic table": ["SELECT", ...MANAGING],
  schema: [...OF_ROWS, "CREATE TABLE", "CREATE", ...MANAGING],
  catalog: [...OF_ROWS, "CREATE SCHEMA", "CREATE", ...MANAGING],
  volume: ["READ", "WRITE", "ALL"],
  model: ["READ", "WRITE", "ALL"],
  task: MANAGING,
  connection: ["USE"],
  vcluster: ["USE", "OPERATE"],
  workspace: ["CREATE CATALOG", "CREATE SHARE", "CREATE CONNECTION", "CREATE VCLUSTER", "RUN SCRIPTS"],
};
/** These are no assets, so their names are typed. */
const UNLISTED_KINDS = ["vcluster", "workspace"];

function NewGrant({ assets }: { assets: readonly Asset[] }): ReactNode {
  const fields = ({ kind = "table" }: Partial<Values>): Field[] => [
    { name: "kind", label: "On a", options: Object.keys(PRIVILEGES) },
    UNLISTED_KINDS.includes(kind)
      ? { name: "typedName", label: "Which" }
      : { name: "object", label: "Which", options: assetOptions(assets, kind) },
    { name: "privilege", label: "Privilege", options: PRIVILEGES[kind] ?? [] },
    ...GRANTEE_FIELDS,
    { name: "passesOn", label: "They may grant it to others", kind: "checkbox" },
  ];
  const sql = ({ kind = "", object, typedName = "", privilege, passesOn, ...rest }: Values): string =>
    `GRANT ${privilege} ON ${kind.toUpperCase()} ${object ?? quote.name(typedName.trim())} TO ${granteeOf(rest)}${passesOn ? " WITH GRANT OPTION" : ""}`;
  return (
    <Action
      label="New grant"
      icon={Plus}
      look="primary"
      title="New grant"
      verb="Grant"
      description="It counts in this workspace."
      fields={fields}
      sql={sql}
    />
  );
}

/** The server joins the parts of a name with dots, which the parts may have too. So the name must fit one object alone. */
function objectOf(assets: readonly Asset[], { object_type, object_name }: Grant): string {
  if (["workspace", "vcluster"].includes(object_type)) {
    return quote.name(object_name);
  }
  const matches = ofTypes(assets, object_type.replace(/^all .* in /, "")).filter(
    ({ path }) => path.join(".") === object_name,
  );
  if (matches.length > 1) {
    throw new Error(`Several objects are called ${object_name}. Write the REVOKE in a worksheet.`);
  }
  return quote.path(matches[0]?.path ?? object_name.split("."));
}

function revocation(assets: readonly Asset[], grant: Grant): string {
  const what =
    grant.object_type === "role"
      ? `ROLE ${quote.name(grant.object_name)}`
      : `${grant.privilege} ON ${grant.object_type.toUpperCase()} ${objectOf(assets, grant)}`;
  return `REVOKE ${what} FROM ${grant.grantee_type.toUpperCase()} ${quote.name(grant.grantee)}${grant.workspace && ` IN WORKSPACE ${quote.name(grant.workspace)}`}`;
}

export function GrantTable({ grants }: { grants: readonly Grant[] }): ReactNode {
  const { value: assets } = useAssets();
  return (
    <Table
      label="Grants"
      items={grants}
      keyOf={(grant) => JSON.stringify(grant)}
      empty={<Empty icon={KeyRound} title="There are no grants that you may see" />}
      columns={[
        {
          label: "To",
          cell: (grant) => (
            <>
              <span className="muted">{grant.grantee_type}</span> <strong>{grant.grantee}</strong>
            </>
          ),
        },
        {
          label: "Privilege",
          cell: (grant) =>
            grant.privilege + (grant.is_grantable === "true" && grant.privilege !== "OWNERSHIP" ? ", grantable" : ""),
        },
        {
          label: "On",
          kind: "long",
          cell: (grant) => (
            <>
              <span className="muted">{grant.object_type}</span> {grant.object_name}
            </>
          ),
        },
        { label: "In workspace", cell: (grant) => grant.workspace || "all" },
        { label: "By", cell: (grant) => grant.granted_by },
        {
          label: "Actions",
          kind: "buttons",
          cell: (grant) =>
            assets &&
            grant.privilege !== "OWNERSHIP" && (
              <Action
                label="Revoke"
                look="danger"
                title={`Revoke this from ${grant.grantee}?`}
                sql={() => revocation(assets, grant)}
              />
            ),
        },
      ]}
    />
  );
}

export function Grants(): ReactNode {
  const [search, setSearch] = useParameter("search");
  const { value: assets = [] } = useAssets();
  const matches = (grant: Grant): boolean =>
    search
      .toLowerCase()
      .split(/\s+/)
      .every((word) => Object.values(grant).join(" ").toLowerCase().includes(word));
  const actions = (
    <>
      <input
        type="search"
        aria-label="Filter the grants"
        placeholder="Filter"
        value={search}
        onChange={(event) => setSearch(event.target.value)}
      />
      <NewGrant assets={assets} />
    </>
  );
  return (
    <Section title="Grants" actions={actions}>
      <Loaded load={useGrants()}>{(grants) => <GrantTable grants={grants.filter(matches)} />}</Loaded>
    </Section>
  );
}
