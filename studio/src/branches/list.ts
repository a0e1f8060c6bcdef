// The branches that the user may see.

import { type Entry, query } from "../api/sql";

export type Branch = Entry<"name" | "scope_kind" | "scope" | "base_version" | "last_version" | "started" | "owner">;

export function loadBranches(signal?: AbortSignal): Promise<Branch[]> {
  return query<keyof Branch>("SHOW BRANCHES", signal);
}

export async function loadBranch(name: string, signal?: AbortSignal): Promise<Branch> {
  const branch = (await loadBranches(signal)).find((other) => other.name.toLowerCase() === name.toLowerCase());
  if (!branch) {
    throw new Error(`There is no branch ${name} that you may see.`);
  }
  return branch;
}

export function describeScope({ scope_kind, scope }: Branch): string {
  return `${scope_kind.toLowerCase()} ${scope}`;
}
