// The catalogs, their schemas and what those hold. An external catalog is asked only once it is opened.

import { ChevronDown, ChevronRight } from "lucide-react";
import { type ReactNode, useState } from "react";
import {
  type Asset,
  assetHref,
  childrenOf,
  externalCatalogs,
  isSamePath,
  lastName,
  ofTypes,
  TYPES_WITH_ROWS,
  useAssets,
} from "../api/assets";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { Link } from "../state/router";
import { useLoad } from "../state/useLoad";
import { iconOf } from "./icons";
import { Loaded } from "./States";

const ITEMS_AT_A_TIME = 200;
/** A lake with at most so many assets is shown unfolded. */
const SMALL_LAKE = 40;

interface TreeProps {
  /** Whether it is for writing queries: it then has only what has rows, and unfolds to the columns. */
  showsColumns?: boolean;
  current?: quote.Path;
}

interface BranchProps extends TreeProps {
  assets: readonly Asset[];
  asset: Asset;
}

function Columns({ path }: { path: quote.Path }): ReactNode {
  const sql = `DESC TABLE ${quote.path(path)}`;
  return (
    <Loaded load={useLoad(sql, (signal) => query<"column_name" | "data_type">(sql, signal))}>
      {(columns) => (
        <ul>
          {columns.map(({ column_name, data_type }) => (
            <li key={column_name} className="column" title={`${column_name}: ${data_type}`}>
              <span>{column_name}</span>
              <small>{data_type.replace(/[<(].*/s, "").toLowerCase()}</small>
            </li>
          ))}
        </ul>
      )}
    </Loaded>
  );
}

function Children(props: BranchProps): ReactNode {
  const { assets, asset, showsColumns } = props;
  const [limit, setLimit] = useState(ITEMS_AT_A_TIME);
  const own = assets.filter(({ path }) => isSamePath(path.slice(0, -1), asset.path));
  const asked = useLoad(`${quote.path(asset.path)} ${own.length > 0}`, (signal) =>
    childrenOf(assets, asset.path, signal),
  );
  return (
    <Loaded load={own.length > 0 ? { value: own } : asked}>
      {(all) => {
        const children = showsColumns ? ofTypes(all, "schema", ...TYPES_WITH_ROWS) : all;
        return (
          <ul>
            {children.slice(0, limit).map((child) => (
              <Branch key={`${child.type} ${lastName(child.path)}`} {...props} asset={child} />
            ))}
            {children.length === 0 && <li className="column muted">Nothing here</li>}
            {children.length > limit && (
              <li>
                <button type="button" className="more" onClick={() => setLimit(limit + ITEMS_AT_A_TIME)}>
                  Show more
                </button>
              </li>
            )}
          </ul>
        );
      }}
    </Loaded>
  );
}

function Branch(props: BranchProps): ReactNode {
  const { assets, asset, current = [], showsColumns } = props;
  const { path, type } = asset;
  const [chosen, setChosen] = useState<boolean>();
  const isContainer = path.length < 3;
  const hasAssets =
    isContainer &&
    assets.some((other) => other.path.length === 3 && isSamePath(other.path.slice(0, path.length), path));
  const isOnTheWay = isContainer && isSamePath(current.slice(0, path.length), path);
  const isOpen = chosen ?? (isOnTheWay || (hasAssets && (assets.length <= SMALL_LAKE || path.length === 1)));
  const [Icon, Chevron] = [iconOf(type), isOpen ? ChevronDown : ChevronRight];
  return (
    <li>
      <div className="branch">
        {isContainer || showsColumns ? (
          <button
            type="button"
            aria-label={`Contents of ${lastName(path)}`}
            aria-expanded={isOpen}
            onClick={() => setChosen(!isOpen)}
          >
            <Chevron aria-hidden />
          </button>
        ) : (
          <span className="indent" />
        )}
        <Link
          className="item"
          to={assetHref(asset)}
          title={`${type} ${path.join(".")}`}
          aria-current={isSamePath(current, path) ? "page" : undefined}
        >
          <Icon aria-hidden />
          <span>{lastName(path)}</span>
          {type === "catalog" && externalCatalogs(assets).includes(lastName(path)) && <small>external</small>}
        </Link>
      </div>
      {isOpen && (isContainer ? <Children {...props} /> : <Columns path={path} />)}
    </li>
  );
}

export function AssetTree(props: TreeProps): ReactNode {
  return (
    <nav className="tree" aria-label="Assets">
      <Loaded load={useAssets()}>
        {(assets) => (
          <ul>
            {ofTypes(assets, "catalog").map((asset) => (
              <Branch key={lastName(asset.path)} {...props} assets={assets} asset={asset} />
            ))}
          </ul>
        )}
      </Loaded>
    </nav>
  );
}
