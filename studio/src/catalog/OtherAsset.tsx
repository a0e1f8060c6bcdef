import type { ReactNode } from "react";
import { type Asset, describe } from "../api/assets";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { useLoad } from "../state/useLoad";
import { FactList } from "../ui/Page";
import { Loaded } from "../ui/States";
import { AssetPage } from "./AssetPage";

/** The page of a function, or of an asset whose own page is in another module. */
export function OtherAsset({ asset }: { asset: Asset }): ReactNode {
  const { type, path } = asset;
  const load = useLoad(type, async (signal) =>
    type === "function"
      ? Object.entries((await query(`DESC FUNCTION ${quote.path(path)}`, signal))[0] ?? {})
      : [...(await describe(type.toUpperCase(), path, signal))],
  );
  return (
    <AssetPage asset={asset}>
      <Loaded load={load}>{(facts) => <FactList facts={facts.filter(([, value]) => value)} />}</Loaded>
    </AssetPage>
  );
}
