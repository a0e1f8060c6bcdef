import { FolderTree } from "lucide-react";
import type { ReactNode } from "react";
import { type Asset, childrenOf, externalCatalogs, loadAssets } from "../api/assets";
import * as quote from "../api/quoting";
import { useLoad } from "../state/useLoad";
import { AssetLink } from "../ui/AssetLink";
import { NewNamed } from "../ui/NewNamed";
import { Empty } from "../ui/States";
import { LoadedTable } from "../ui/Table";
import { AssetPage } from "./AssetPage";

/** The page of a catalog or a schema. */
export function Container({ assets, asset }: { assets: readonly Asset[]; asset: Asset }): ReactNode {
  const { path, type } = asset;
  const isExternal = externalCatalogs(assets).includes(path[0] ?? "");
  const load = useLoad(quote.path(path), async (signal) => childrenOf(await loadAssets(signal), path, signal));
  const creations = (type === "catalog" ? ["schema"] : ["volume", "model"]).map((kind) => (
    <NewNamed key={kind} kind={kind} parent={path} />
  ));
  return (
    <AssetPage asset={asset} isOwn={type === "catalog" || !isExternal} actions={!isExternal && creations}>
      <LoadedTable
        label="Contents"
        load={load}
        empty={<Empty icon={FolderTree} title={`This ${type} has nothing that you may see`} />}
        columns={[
          { label: "Name", cell: (child) => <AssetLink {...child} isBare /> },
          { label: "Type", cell: (child) => child.type },
          { label: "Owner", cell: (child) => child.owner },
          { label: "Comment", kind: "long", cell: (child) => child.comment },
        ]}
      />
    </AssetPage>
  );
}
