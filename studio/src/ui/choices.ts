// The lists from which forms offer the lake's objects. Each value is a quoted name.

import { type Asset, ofTypes } from "../api/assets";
import * as quote from "../api/quoting";
import { shortName } from "./AssetLink";
import type { Field } from "./Fields";

export function assetOptions(assets: readonly Asset[] | undefined, ...types: readonly string[]): [string, string][] {
  return ofTypes(assets, ...types)
    .map(({ path }): [string, string] => [quote.path(path), shortName(path)])
    .sort((left, right) => left[1].localeCompare(right[1]));
}

/** The field that says where a new object goes. */
export function schemaField(assets: readonly Asset[] | undefined): Field<"schema"> {
  return {
    name: "schema",
    label: "Schema",
    options: assetOptions(assets, "schema"),
    initial: quote.path(["default", "default"]),
  };
}

/** The path of the object that a form with `schemaField` and a name creates. */
export function newPath({ schema = "", name = "" }: { schema?: string; name?: string }): quote.Path {
  return [...(quote.parsePaths(schema)[0] ?? []), name.trim()];
}

export const LOCAL_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
