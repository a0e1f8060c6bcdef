import { GitBranch, Plus } from "lucide-react";
import type { ReactNode } from "react";
import { ofTypes, useAssets } from "../api/assets";
import * as quote from "../api/quoting";
import { go, href, Link } from "../state/router";
import { useLoad } from "../state/useLoad";
import { Action } from "../ui/Action";
import type { Option } from "../ui/Fields";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { Ago, LoadedTable } from "../ui/Table";
import { BranchPage } from "./BranchPage";
import { describeScope, loadBranches } from "./list";

function NewBranch(): ReactNode {
  const scopes = ofTypes(useAssets().value, "catalog", "schema").map(
    ({ type, path }): Option => [`${type.toUpperCase()} ${quote.path(path)}`, `${type} ${path.join(".")}`],
  );
  return (
    <Action
      label="New branch"
      icon={Plus}
      look="primary"
      title="New branch"
      verb="Create"
      description="It starts from main as that is now, and copies no data."
      fields={[
        { name: "name", label: "Name" },
        { name: "scope", label: "Of", options: scopes, initial: `CATALOG ${quote.name("default")}` },
      ]}
      sql={({ name, scope }) => `CREATE BRANCH ${quote.name(name.trim())} OF ${scope}`}
      onDone={({ name }) => go(href(["branches", name.trim()]))}
    />
  );
}

function BranchList(): ReactNode {
  const load = useLoad("branches", loadBranches);
  return (
    <Page title="Branches" actions={<NewBranch />}>
      <LoadedTable
        label="Branches"
        load={load}
        keyOf={({ name }) => name}
        empty={
          <Empty icon={GitBranch} title="There are no branches">
            On a branch, you or an agent can change tables where no reader of main sees it, and merge the rows later.
          </Empty>
        }
        columns={[
          { label: "Name", cell: ({ name }) => <Link to={href(["branches", name])}>{name}</Link> },
          { label: "Of", cell: describeScope },
          { label: "Creator", cell: ({ owner }) => owner },
          { label: "Started", cell: ({ started }) => <Ago time={started} /> },
          { label: "From version", kind: "number", cell: (branch) => branch.base_version },
        ]}
      />
    </Page>
  );
}

export function Branches({ path: [name] }: { path: quote.Path }): ReactNode {
  return name ? <BranchPage key={name} name={name} /> : <BranchList />;
}
