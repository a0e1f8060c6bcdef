// What the lake has, as far as the user may see it.

import { href } from "../state/router";
import { type Load, useLoad } from "../state/useLoad";
import type { Path } from "./quoting";
import * as quote from "./quoting";
import { type Entry, query } from "./sql";

export interface Asset {
  readonly path: Path;
  /** A noun such as `table` or `quality rule`. */
  readonly type: string;
  readonly owner: string;
  readonly comment: string;
}

export const TYPES_WITH_ROWS = ["table", "view", "dynamic table", "materialized view", "external table", "stream"];

export function lastName(path: Path): string {
  return path.at(-1) ?? "";
}

export function isSamePath(left: Path, right: Path): boolean {
  return (
    left.length === right.length && left.every((part, index) => part.toLowerCase() === right[index]?.toLowerCase())
  );
}

export async function loadAssets(signal?: AbortSignal): Promise<Asset[]> {
  const found = await query<"catalog_name" | "schema_name" | "name" | "type" | "owner" | "comment">(
    "FROM lakebed_system.catalog.assets ORDER BY lower(name)",
    signal,
  );
  return found.map(({ catalog_name, schema_name, name, ...rest }) => ({
    ...rest,
    path: [catalog_name, schema_name, name].filter(Boolean),
  }));
}

export function useAssets(): Load<Asset[]> {
  return useLoad("assets", loadAssets);
}

export function ofTypes(assets: readonly Asset[] | undefined, ...types: readonly string[]): Asset[] {
  return (assets ?? []).filter(({ type }) => types.includes(type));
}

/** Every catalog of the lake's own has a schema among the assets, and an external one has none. */
export function externalCatalogs(assets: readonly Asset[]): string[] {
  const own = new Set(ofTypes(assets, "schema").map(({ path }) => path[0]));
  return ofTypes(assets, "catalog")
    .map(({ path }) => lastName(path))
    .filter((name) => !own.has(name));
}

/** What a catalog or a schema holds. For an external or a shared one, its source is asked. */
export async function childrenOf(assets: readonly Asset[], parent: Path, signal?: AbortSignal): Promise<Asset[]> {
  const own = assets.filter(({ path }) => isSamePath(path.slice(0, -1), parent));
  if (own.length > 0) {
    return own;
  }
  const [what, type] = parent.length === 1 ? ["SCHEMAS", "schema"] : ["TABLES", "table"];
  const found = await query<"name">(`SELECT ${type}_name AS name FROM (SHOW ${what} IN ${quote.path(parent)})`, signal);
  return found
    .filter(({ name }) => type === "table" || name !== "information_schema")
    .map(({ name }) => ({ path: [...parent, name], type, owner: "", comment: "" }));
}

/** The path of an object that the server has named by joining its parts with dots, which names may have too. */
export function pathOfJoined(assets: readonly Asset[], joined: string, type?: string): Path {
  const fits = (asset: Asset): boolean => asset.path.join(".") === joined && (!type || asset.type === type);
  return assets.find(fits)?.path ?? joined.split(".");
}

const PAGES_OF_TYPES: Readonly<Record<string, Path>> = {
  task: ["tasks", "task"],
  sync: ["loading", "syncs"],
  pipe: ["loading", "pipes"],
  "quality rule": ["quality", "rules"],
};

export function assetHref({ path, type }: Pick<Asset, "path" | "type">, tab = ""): string {
  switch (type) {
    case "connection":
      return href(["loading", "connections"]);
    case "alert":
      return href(["quality", "alerts"]);
    case "share":
      return href(["catalog"], { share: lastName(path) });
    default:
      return href([...(PAGES_OF_TYPES[type] ?? ["catalog"]), ...path], { tab, kind: type === "function" ? type : "" });
  }
}

export type Listed<Key extends string> = Entry<Key | "name"> & { readonly path: Path };

/** The rows of `SHOW <what>` for each schema that has an asset of this `type`. */
export async function showAll<Key extends string>(
  what: string,
  type: string,
  signal?: AbortSignal,
): Promise<Listed<Key>[]> {
  const schemas = new Map(
    ofTypes(await loadAssets(signal), type).map(({ path }) => [quote.path(path.slice(0, 2)), path.slice(0, 2)]),
  );
  const lists = [...schemas].map(async ([quoted, schema]) => {
    const found = await query<Key | "name">(`SHOW ${what} IN ${quoted}`, signal);
    return found.map((entry) => ({ ...entry, path: [...schema, entry.name] }));
  });
  return (await Promise.all(lists)).flat();
}

export type Facts = ReadonlyMap<string, string>;

/** What `DESC <kind> <path>` says. */
export async function describe(kind: string, path: Path, signal?: AbortSignal): Promise<Facts> {
  const found = await query<"name" | "value">(`DESC ${kind} ${quote.path(path)}`, signal);
  return new Map(found.map(({ name, value }) => [name, value]));
}

/** The condition that picks the rows of one task, rule or alert from a table of `system.tasks`. */
export function isAbout([catalog = "", schema = "", name = ""]: Path): string {
  const pairs = Object.entries({ catalog_name: catalog, schema_name: schema, name });
  return pairs.map(([column, value]) => `lower(${column}) = lower(${quote.text(value)})`).join(" AND ");
}
