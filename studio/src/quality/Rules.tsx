import { Plus, ShieldCheck } from "lucide-react";
import type { ReactNode } from "react";
import { assetHref, type Listed, showAll, useAssets } from "../api/assets";
import * as quote from "../api/quoting";
import { go } from "../state/router";
import { useLoad } from "../state/useLoad";
import { scheduleText } from "../tasks/definition";
import { Action } from "../ui/Action";
import { AssetLink } from "../ui/AssetLink";
import { assetOptions, LOCAL_ZONE } from "../ui/choices";
import type { Field, Values } from "../ui/Fields";
import { Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { Ago, Badge, LoadedTable } from "../ui/Table";

export function loadRules(
  signal?: AbortSignal,
): Promise<Listed<"state" | "table_name" | "rule" | "last_state" | "last_time" | "error_message">[]> {
  return showAll("QUALITY RULES", "quality rule", signal);
}

const COLUMNS: Field = { name: "columns", label: "Columns", placeholder: "a, b" };

const THRESHOLD: Field = { name: "threshold", label: "Rows that may fail", placeholder: "0, or 1%", isOptional: true };

interface Test {
  /** A test of the table as a whole takes no threshold. */
  readonly isAboutTheWhole?: boolean;
  readonly fields: (tables: Field) => readonly Field[];
  /** Columns and conditions are SQL that the user writes. */
  readonly sql: (values: Values) => string;
}

const TESTS: Readonly<Record<string, Test>> = {
  "no NULL": { fields: () => [COLUMNS], sql: ({ columns }) => `NOT NULL (${columns})` },
  unique: { fields: () => [COLUMNS], sql: ({ columns }) => `UNIQUE (${columns})` },
  "a condition": {
    fields: () => [{ name: "condition", label: "Condition", kind: "lines", placeholder: "amount >= 0" }],
    sql: ({ condition = "" }) => `CHECK ${quote.bracketed(condition)}`,
  },
  "a reference": {
    fields: (tables) => [
      COLUMNS,
      { ...tables, name: "other", label: "Refers to" },
      { name: "theirs", label: "Its columns" },
    ],
    sql: ({ columns, other, theirs }) => `REFERENCES (${columns}) ${other} (${theirs})`,
  },
  freshness: {
    isAboutTheWhole: true,
    fields: () => [
      { name: "column", label: "Column with the time" },
      { name: "age", label: "Newest row within", placeholder: "6 hours" },
    ],
    sql: ({ column, age = "" }) => `FRESHNESS (${column}, ${quote.text(age)})`,
  },
  "number of rows": {
    isAboutTheWhole: true,
    fields: () => [
      { name: "least", label: "At least" },
      { name: "most", label: "At most" },
    ],
    sql: ({ least = "", most = "" }) => `ROW COUNT BETWEEN ${quote.number(least)} AND ${quote.number(most)}`,
  },
  "a query": {
    fields: () => [{ name: "query", label: "The query of the failing rows", kind: "lines" }],
    sql: ({ query = "" }) => `AS ${quote.bracketed(query)}`,
  },
};

/** A rule goes into the schema of its table. */
function pathOfRule({ table = "", name = "" }: Values): quote.Path {
  return [...(quote.parsePaths(table)[0] ?? []).slice(0, 2), name.trim()];
}

function scriptOf(values: Values): string {
  const { table, test = "", severity, threshold = "", schedule = "" } = values;
  const creation = quote.clauses(
    `CREATE QUALITY RULE ${quote.path(pathOfRule(values))} ON TABLE ${table}`,
    threshold &&
      `THRESHOLD ${quote.number(threshold.replace(/%\s*$/, ""))}${threshold.includes("%") ? " PERCENT" : ""}`,
    `SEVERITY ${severity}`,
    schedule && `SCHEDULE = ${quote.text(scheduleText(schedule))}`,
    TESTS[test]?.sql(values),
  );
  return `USE SCHEMA ${quote.path(pathOfRule(values).slice(0, 2))};\nSET timezone = ${quote.text(values.zone ?? "")};\n${creation}`;
}

function NewRule(): ReactNode {
  const tables: Field = {
    name: "table",
    label: "Table",
    options: assetOptions(useAssets().value, "table", "dynamic table"),
  };
  const fields = (typed: Partial<Values>): Field[] => [
    { name: "name", label: "Name" },
    tables,
    { name: "test", label: "Test", options: Object.keys(TESTS) },
    ...(TESTS[typed.test ?? "no NULL"]?.fields(tables) ?? []),
    ...(TESTS[typed.test ?? ""]?.isAboutTheWhole ? [] : [THRESHOLD]),
    { name: "severity", label: "Severity", options: ["ERROR", "WARN"] },
    { name: "schedule", label: "Schedule", placeholder: "1 hour, or 0 6 * * *", isOptional: true },
    { name: "zone", label: "Time zone", initial: LOCAL_ZONE },
  ];
  return (
    <Action
      label="New rule"
      icon={Plus}
      look="primary"
      title="New quality rule"
      verb="Create"
      fields={fields}
      sql={scriptOf}
      onDone={(values) => go(assetHref({ path: pathOfRule(values), type: "quality rule" }))}
    />
  );
}

export function Rules(): ReactNode {
  return (
    <Section title="Rules" actions={<NewRule />}>
      <LoadedTable
        label="Rules"
        load={useLoad("rules", loadRules, 10)}
        empty={
          <Empty icon={ShieldCheck} title="There are no rules">
            A rule says what the rows of a table should meet, and counts those that do not.
          </Empty>
        }
        columns={[
          { label: "Name", cell: ({ path }) => <AssetLink path={path} type="quality rule" /> },
          {
            label: "Table",
            cell: (rule) =>
              rule.table_name && <AssetLink path={quote.parsePaths(rule.table_name)[0] ?? []} type="table" />,
          },
          { label: "Test", kind: "code", cell: ({ rule }) => <span title={rule}>{rule}</span> },
          {
            label: "Last result",
            cell: (rule) => <Badge state={rule.state === "SUSPENDED" ? rule.state : rule.last_state} />,
          },
          { label: "Checked", cell: (rule) => <Ago time={rule.last_time} /> },
        ]}
      />
    </Section>
  );
}
