import type { AnchorHTMLAttributes, MouseEvent, ReactNode } from "react";
import { Store, useStore } from "./store";

const BASE = "/studio/";

const address = new Store(location.pathname + location.search);
addEventListener("popstate", () => address.set(location.pathname + location.search));

/** The address of a page. A browser would resolve a part that is `.` or `..`, so such names get a `~` before them. */
export function href(parts: readonly string[], query: Readonly<Record<string, string>> = {}): string {
  const path = parts.map((part) => encodeURIComponent(/^(\.{0,2}$|~)/.test(part) ? `~${part}` : part)).join("/");
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== "")).toString();
  return BASE + path + (search && `?${search}`);
}

export function go(target: string, mode: "push" | "replace" = "push"): void {
  history[mode === "push" ? "pushState" : "replaceState"](null, "", target);
  address.set(location.pathname + location.search);
}

function decoded(part: string): string {
  try {
    return decodeURIComponent(part).replace(/^~/, "");
  } catch {
    return part;
  }
}

export function usePath(): string[] {
  const [path = ""] = useStore(address).split("?");
  return path.slice(BASE.length).split("/").filter(Boolean).map(decoded);
}

/** A parameter of the page's address, and a way to set it. */
export function useParameter(name: string): [string, (value: string) => void] {
  useStore(address);
  const set = (value: string): void => {
    const url = new URL(location.href);
    if (value) {
      url.searchParams.set(name, value);
    } else {
      url.searchParams.delete(name);
    }
    go(url.pathname + url.search, "replace");
  };
  return [new URLSearchParams(location.search).get(name) ?? "", set];
}

export function Link({ to, ...rest }: { to: string } & AnchorHTMLAttributes<HTMLAnchorElement>): ReactNode {
  const follow = (event: MouseEvent): void => {
    if (!event.metaKey && !event.ctrlKey && !event.shiftKey && !event.altKey) {
      event.preventDefault();
      go(to);
    }
  };
  return <a {...rest} href={to} onClick={follow} />;
}
