import { Share2 } from "lucide-react";
import type { ReactNode } from "react";
import { type Asset, pathOfJoined, TYPES_WITH_ROWS } from "../api/assets";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { go, href, Link } from "../state/router";
import { useLoad } from "../state/useLoad";
import { Action, Drop } from "../ui/Action";
import { AssetLink } from "../ui/AssetLink";
import { assetOptions } from "../ui/choices";
import { NewNamed } from "../ui/NewNamed";
import { FactList, Page, Section } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { LoadedTable, Table } from "../ui/Table";

function UseShare({ provider, name }: { provider: string; name: string }): ReactNode {
  return (
    <Action
      label="Use"
      title={`Use the share ${name}`}
      description="This makes a schema of this lake whose tables are the provider’s."
      fields={[
        { name: "theirs", label: "Their schema" },
        { name: "ours", label: "Its name here" },
      ]}
      sql={({ theirs, ours }) =>
        `CREATE SCHEMA ${quote.name(ours.trim())} FROM SHARE ${quote.path([provider, name, theirs.trim()])}`
      }
    />
  );
}

export function Shares(): ReactNode {
  const load = useLoad("shares", (signal) =>
    query<"name" | "direction" | "provider" | "instances">("SHOW SHARES", signal),
  );
  return (
    <Section title="Shares" actions={<NewNamed kind="share" />}>
      <LoadedTable
        label="Shares"
        load={load}
        keyOf={({ provider, name }) => quote.path([provider, name])}
        empty={
          <Empty icon={Share2} title="There are no shares">
            A share lets another lake of the account read tables of this one.
          </Empty>
        }
        columns={[
          {
            label: "Name",
            cell: ({ name, direction }) =>
              direction === "outbound" ? <Link to={href(["catalog"], { share: name })}>{name}</Link> : name,
          },
          { label: "Direction", cell: (share) => share.direction },
          { label: "Provider", cell: (share) => share.provider },
          { label: "Shared with", kind: "long", cell: (share) => share.instances },
          {
            label: "Actions",
            kind: "buttons",
            cell: (share) => share.direction !== "outbound" && <UseShare {...share} />,
          },
        ]}
      />
    </Section>
  );
}

export function Share({ assets, name }: { assets: readonly Asset[]; name: string }): ReactNode {
  const share = quote.name(name);
  const load = useLoad(share, (signal) => query<"name" | "value">(`DESC SHARE ${share}`, signal));
  const actions = (
    <>
      <Action
        label="Add a table"
        title={`Add a table to ${name}`}
        fields={[
          {
            name: "table",
            label: "Table or view",
            options: assetOptions(assets, "table", "view", "dynamic table", "materialized view"),
          },
        ]}
        sql={({ table }) => `GRANT SELECT, READ METADATA ON TABLE ${table} TO SHARE ${share}`}
      />
      <Action
        label="Add an instance"
        title={`Share ${name} with an instance`}
        fields={[{ name: "instance", label: "Instance" }]}
        sql={({ instance }) => `ALTER SHARE ${share} ADD INSTANCE ${quote.name(instance.trim())}`}
      />
      <Drop
        kind="share"
        name={name}
        quoted={share}
        consequence="Its consumers can no longer read its tables."
        onDone={() => go(href(["catalog"]))}
      />
    </>
  );
  return (
    <Page
      title={name}
      above={<Link to={href(["catalog"])}>Catalog</Link>}
      beside={<span className="badge plain">share</span>}
      actions={actions}
    >
      <Loaded load={load}>
        {(facts) => (
          <>
            <Table
              label="Shared tables"
              items={facts.filter((fact) => TYPES_WITH_ROWS.includes(fact.name))}
              empty={<Empty icon={Share2} title="This share has no tables" />}
              columns={[
                {
                  label: "Name",
                  cell: (fact) => (
                    <AssetLink type={fact.name} path={pathOfJoined(assets, fact.value, fact.name)} tab="access" />
                  ),
                },
                { label: "Type", cell: (fact) => fact.name },
              ]}
            />
            <FactList
              facts={facts
                .filter((fact) => fact.value && !TYPES_WITH_ROWS.includes(fact.name))
                .map((fact) => [fact.name, fact.value])}
            />
          </>
        )}
      </Loaded>
    </Page>
  );
}
