import type { ReactNode } from "react";
import { type Asset, assetHref, lastName } from "../api/assets";
import type { Path } from "../api/quoting";
import { Link } from "../state/router";
import { iconOf } from "./icons";

/** A full name, without the parts that are the defaults. */
export function shortName(path: Path): string {
  const skipped = path[0] === "default" && path.length === 3 ? (path[1] === "default" ? 2 : 1) : 0;
  return path.slice(skipped).join(".");
}

interface AssetLinkProps extends Pick<Asset, "path" | "type"> {
  /** Whether the page already says where the asset is. */
  isBare?: boolean;
  tab?: string;
}

export function AssetLink({ path, type, isBare, tab }: AssetLinkProps): ReactNode {
  const Icon = iconOf(type);
  return (
    <Link className="asset" to={assetHref({ path, type }, tab)} title={`${type} ${path.join(".")}`}>
      <Icon aria-hidden />
      <span>{isBare ? lastName(path) : shortName(path)}</span>
    </Link>
  );
}
