// Logging in and out. A password is exchanged for a token at once, and is never kept.

import { Store } from "../state/store";
import { credentials, hasKind, request } from "./http";
import * as quote from "./quoting";
import { readResult } from "./results";
import { type Entry, entries, PAGE_QUERY_MARK } from "./sql";
import { newId } from "./volumes";

const STORAGE_KEY = "lakebed.login";
const WORKSPACE_KEY = "lakebed.workspace";
const TOKEN_COMMENT = "A login to Studio";

interface StoredLogin {
  readonly token: string;
  /** The name of the token, if the console has created it. */
  readonly tokenName?: string;
}

/** The name of the user, once the server has accepted them. */
export const currentUser = new Store("");

function storedLogin(): StoredLogin | null {
  return JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? localStorage.getItem(STORAGE_KEY) ?? "null");
}

async function queryAs<Key extends string>(authorization: string, sql: string): Promise<Entry<Key>[]> {
  const result = await readResult(await request("sql", { body: `${PAGE_QUERY_MARK} ${sql}`, authorization }));
  return result.kind === "rows" ? entries(result.rows) : [];
}

async function enter(login: StoredLogin, storage?: Storage): Promise<void> {
  const authorization = `Bearer ${login.token}`;
  const workspaces = await queryAs<"user" | "name">(
    authorization,
    "SELECT current_user AS user, name FROM (SHOW WORKSPACES)",
  );
  const user = workspaces[0]?.user ?? "";
  if (storage) {
    sessionStorage.removeItem(STORAGE_KEY);
    storage.setItem(STORAGE_KEY, JSON.stringify(login));
  }
  if (currentUser.get() && currentUser.get() !== user) {
    // Nothing that the page holds of one user may reach another.
    location.reload();
    return;
  }
  const wanted =
    credentials.get().workspace || (sessionStorage.getItem(WORKSPACE_KEY) ?? localStorage.getItem(WORKSPACE_KEY));
  const workspace = workspaces.find(({ name }) => name === wanted)?.name ?? "";
  credentials.set({ authorization, workspace, hasExpired: false });
  currentUser.set(user);
}

/** Logs in with the token that `lakebed studio` has put into the address, or else with a stored one. */
export async function resumeLogin(): Promise<void> {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    history.replaceState(null, "", location.pathname + location.search);
  }
  try {
    const stored = storedLogin();
    // On a team's server, a link must not make somebody work under the name of whoever sent it.
    if (given && location.hostname === "127.0.0.1" && !stored?.tokenName) {
      await enter({ token: given }, localStorage);
    } else if (stored) {
      await enter(stored).catch((cause: unknown) =>
        given ? enter({ token: given }, localStorage) : Promise.reject(cause),
      );
    }
  } catch (cause) {
    if (!hasKind(cause, "PermissionDenied")) {
      throw cause;
    }
  }
}

// An address that differs only in its token loads no new page by itself.
addEventListener("hashchange", () => location.hash.startsWith("#token=") && location.reload());

// Logging out in one tab hides the others that share its login.
addEventListener("storage", ({ key, oldValue, newValue }) => {
  const token = key === STORAGE_KEY && oldValue && !newValue ? JSON.parse(oldValue).token : undefined;
  if (credentials.get().authorization === `Bearer ${token}`) {
    credentials.patch({ hasExpired: true });
  }
});

/** A token may last for years, so only this tab keeps it. */
export async function logInWithToken(token: string): Promise<void> {
  if (!/^[!-~]+$/.test(token.trim())) {
    throw new Error("A token has no spaces, and only the characters of ASCII.");
  }
  await enter({ token: token.trim() }, sessionStorage);
}

export async function logInWithPassword(user: string, password: string): Promise<void> {
  const basic = `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)))}`;
  const expired = await queryAs<"name">(
    basic,
    `SELECT name FROM (SHOW TOKENS) WHERE user_name = current_user AND comment = ${quote.text(TOKEN_COMMENT)}
      AND CAST(expires_at AS TIMESTAMPTZ) < now()`,
  );
  const tokenName = `studio_${newId()}`;
  const script = [
    ...expired.map(({ name }) => `DROP TOKEN IF EXISTS ${quote.name(name)}`),
    `CREATE TOKEN ${tokenName} EXPIRES IN '12 hours' COMMENT ${quote.text(TOKEN_COMMENT)}`,
  ];
  const [created] = await queryAs<"token">(basic, script.join(";\n"));
  await enter({ token: created?.token ?? "", tokenName }, localStorage);
}

export async function logOut(): Promise<void> {
  const login = storedLogin();
  sessionStorage.removeItem(STORAGE_KEY);
  localStorage.removeItem(STORAGE_KEY);
  try {
    if (login?.tokenName) {
      await queryAs(`Bearer ${login.token}`, `DROP TOKEN IF EXISTS ${quote.name(login.tokenName)}`);
    }
  } finally {
    location.assign("/studio/");
  }
}

/** The page starts anew, as every session and every list belongs to one workspace. */
export function chooseWorkspace(name: string): void {
  sessionStorage.setItem(WORKSPACE_KEY, name);
  localStorage.setItem(WORKSPACE_KEY, name);
  location.reload();
}
