import { Plus, RefreshCw } from "lucide-react";
import type { ReactNode } from "react";
import { assetHref, describe, type Listed, lastName, pathOfJoined, showAll, useAssets } from "../api/assets";
import * as quote from "../api/quoting";
import { count, duration } from "../data/format";
import { go, href, Link } from "../state/router";
import { useLoad } from "../state/useLoad";
import { Action, Command, Drop, SuspendOrResume } from "../ui/Action";
import { AssetLink } from "../ui/AssetLink";
import { Figures, Page, Section } from "../ui/Page";
import { Empty, Failure, Loaded } from "../ui/States";
import { Ago, Badge, LoadedTable } from "../ui/Table";
import { LagChart } from "./LagChart";

export function loadSyncs(
  signal?: AbortSignal,
): Promise<Listed<"state" | "lag_seconds" | "rows" | "source" | "target" | "mode" | "error_message">[]> {
  return showAll("SYNCS", "sync", signal);
}

export function Syncs(): ReactNode {
  return (
    <Section
      title="Syncs"
      actions={
        <button type="button" className="primary" onClick={() => go(href(["loading", "new-sync"]))}>
          <Plus aria-hidden />
          New sync
        </button>
      }
    >
      <LoadedTable
        label="Syncs"
        load={useLoad("syncs", loadSyncs, 3)}
        empty={
          <Empty icon={RefreshCw} title="There are no syncs">
            A sync keeps tables of the lake equal to those of a database.
          </Empty>
        }
        columns={[
          { label: "Name", cell: ({ path }) => <AssetLink path={path} type="sync" /> },
          { label: "State", cell: ({ state }) => <Badge state={state} /> },
          { label: "From", cell: ({ source }) => source },
          { label: "Into", cell: ({ target }) => target },
          { label: "Mode", cell: ({ mode }) => mode },
          { label: "Rows", kind: "number", cell: ({ rows }) => count(rows) },
          { label: "Lag", kind: "number", cell: (sync) => duration(sync.lag_seconds) },
        ]}
      />
    </Section>
  );
}

export function Sync({ path }: { path: quote.Path }): ReactNode {
  const sync = quote.path(path);
  const load = useLoad(sync, (signal) => describe("SYNC", path, signal), 2);
  const { value: assets = [] } = useAssets();
  const fact = (name: string): string => load.value?.get(name) ?? "";
  const actions = (
    <>
      <Command label="Catch up now" sql={`REFRESH SYNC ${sync}`} />
      <SuspendOrResume object={`SYNC ${sync}`} isSuspended={fact("state") === "PAUSED"} />
      <Action
        label="Restart"
        title={`Restart ${lastName(path)}?`}
        description="All its tables are copied again, and their rows are replaced."
        sql={() => `ALTER SYNC ${sync} RESTART`}
      />
      <Drop
        kind="sync"
        name={lastName(path)}
        quoted={sync}
        consequence="Its tables stay, and no longer follow their source."
        onDone={() => go(href(["loading", "syncs"]))}
      />
    </>
  );
  const target = fact("target") && (
    <Link to={assetHref({ path: pathOfJoined(assets, fact("target"), "schema"), type: "schema" })}>
      {fact("target")}
    </Link>
  );
  return (
    <Page
      title={lastName(path)}
      above={<Link to={href(["loading", "syncs"])}>Syncs</Link>}
      beside={<Badge state={fact("state")} />}
      actions={load.value && actions}
    >
      <Loaded load={load}>
        {(facts) => (
          <>
            {fact("error_message") && <Failure error={fact("error_message")} />}
            <Figures
              figures={{
                Lag: duration(fact("lag_seconds")),
                "Rows copied": count(fact("rows")),
                "Up to date as of": fact("synced_at") && <Ago time={fact("synced_at")} />,
                Mode: fact("mode"),
                From: fact("source"),
                Into: target,
              }}
            />
            <LagChart sample={facts} seconds={fact("lag_seconds")} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
