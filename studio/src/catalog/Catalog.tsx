import type { ReactNode } from "react";
import { type Asset, isSamePath, TYPES_WITH_ROWS, useAssets } from "../api/assets";
import * as quote from "../api/quoting";
import { go, href, useParameter } from "../state/router";
import { AssetTree } from "../ui/AssetTree";
import { Loaded } from "../ui/States";
import { Container } from "./Container";
import { Model } from "./Model";
import { OtherAsset } from "./OtherAsset";
import { Overview } from "./Overview";
import { Search } from "./Search";
import { Share } from "./Shares";
import { TablePage } from "./table/TablePage";
import { Volume } from "./Volume";

function AssetView({ assets, path }: { assets: readonly Asset[]; path: quote.Path }): ReactNode {
  // A function may have the name of a table.
  const [kind] = useParameter("kind");
  const fits = ({ path: own, type }: Asset): boolean =>
    isSamePath(own, path) && (path.length === 1 ? type === "catalog" : (type === "function") === (kind === "function"));
  // What is not among the assets may be in an external catalog or a share. If it is not, its page says so.
  const own = assets.find(fits);
  const asset = own ?? { path, type: ["catalog", "schema"][path.length - 1] ?? "table", owner: "", comment: "" };
  if (path.length < 3) {
    return <Container assets={assets} asset={asset} />;
  }
  if (TYPES_WITH_ROWS.includes(asset.type)) {
    return <TablePage assets={assets} asset={asset} isOwn={!!own} />;
  }
  if (asset.type === "model") {
    return <Model assets={assets} asset={asset} />;
  }
  return asset.type === "volume" ? <Volume asset={asset} /> : <OtherAsset asset={asset} />;
}

export function Catalog({ path }: { path: quote.Path }): ReactNode {
  const [search, setSearch] = useParameter("search");
  const [share] = useParameter("share");
  const load = useAssets();
  const view = (assets: readonly Asset[]): ReactNode => {
    if (path.length > 0) {
      return <AssetView key={quote.path(path)} assets={assets} path={path} />;
    }
    if (share) {
      return <Share assets={assets} name={share} />;
    }
    return search.trim() ? <Search assets={assets} words={search} /> : <Overview assets={assets} />;
  };
  return (
    <div className="with-sidebar">
      <div className="sidebar">
        <input
          type="search"
          aria-label="Search the catalog"
          placeholder="Search the catalog"
          value={search}
          onChange={({ target }) =>
            path.length > 0 || share ? go(href(["catalog"], { search: target.value })) : setSearch(target.value)
          }
        />
        <AssetTree current={path} />
      </div>
      <Loaded load={load}>{view}</Loaded>
    </div>
  );
}
