import { Plus } from "lucide-react";
import type { ReactNode } from "react";
import * as quote from "../api/quoting";
import { type Entry, query } from "../api/sql";
import { type Load, useLoad } from "../state/useLoad";
import { Action } from "../ui/Action";
import type { Field, Values } from "../ui/Fields";
import { CONNECTION_TYPES, type ConnectionType } from "./connectionTypes";

export type Connection = Entry<"name" | "type" | "options" | "owner">;

/** The connections that the user sees, or only those for one purpose. */
export function useConnections(purpose?: ConnectionType["purpose"]): Load<Connection[]> {
  return useLoad("connections", async (signal) =>
    (await query<keyof Connection>("SHOW CONNECTIONS", signal)).filter(
      ({ type }) => !purpose || CONNECTION_TYPES[type]?.purpose === purpose,
    ),
  );
}

function statementOf({ name = "", type = "", ...values }: Values): string {
  const stated = (CONNECTION_TYPES[type]?.fields ?? []).filter((field) => values[field.name]);
  // A secret may end in a space.
  const options = stated.map(
    ({ name, kind }) => `${name} = ${quote.text((kind === "secret" ? values[name] : values[name]?.trim()) ?? "")}`,
  );
  return quote.clauses(`CREATE CONNECTION ${quote.name(name.trim())} TYPE ${type}`, ...options);
}

export function NewConnection({
  purpose,
  label = "New connection",
}: {
  purpose?: ConnectionType["purpose"];
  label?: string;
}): ReactNode {
  const types = Object.entries(CONNECTION_TYPES).filter(([, type]) => !purpose || type.purpose === purpose);
  const fields = (typed: Partial<Values>): Field[] => [
    { name: "name", label: "Name" },
    { name: "type", label: "Type", options: types.map(([name, type]) => [name, type.label]) },
    ...(CONNECTION_TYPES[typed.type ?? types[0]?.[0] ?? ""]?.fields ?? []),
  ];
  return (
    <Action
      label={label}
      icon={Plus}
      look="primary"
      title={label}
      verb="Create"
      description="Secrets are stored encrypted, and nobody can read them back."
      fields={fields}
      sql={statementOf}
    />
  );
}
