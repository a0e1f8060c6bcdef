import { type ReactNode, type SyntheticEvent, useEffect, useState } from "react";
import { currentUser, logInWithPassword, logInWithToken } from "../api/login";
import { reloadAll } from "../state/useLoad";
import { useWork } from "../state/useWork";
import { Switch, useTitle } from "../ui/Page";
import { Failure, Notice } from "../ui/States";
import { Logo } from "./Logo";

const METHODS = ["With a password", "With a token"] as const;

export function Login(): ReactNode {
  const [method, setMethod] = useState<(typeof METHODS)[number]>("With a password");
  const { isBusy, error, start } = useWork();
  useTitle("Log in");
  // An open dialog would keep the keyboard from the form.
  useEffect(() => document.querySelector<HTMLDialogElement>("dialog[open]")?.close(), []);
  const submit = (event: SyntheticEvent<HTMLFormElement>): void => {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const value = (name: string): string => String(form.get(name));
    const login = form.has("token")
      ? logInWithToken(value("token"))
      : logInWithPassword(value("user"), value("password"));
    start(() => login.then(reloadAll));
  };
  return (
    <main className="login">
      <form className="card" onSubmit={submit}>
        <Logo />
        <h1>Log in to Lakebed Studio</h1>
        {currentUser.get() && <Notice>Your login has ended. Log in again to go on where you were.</Notice>}
        <Switch label="How to log in" options={METHODS} value={method} onChange={setMethod} />
        {method === "With a password" ? (
          <>
            <label className="field">
              User
              <input name="user" required autoComplete="username" defaultValue={currentUser.get()} />
            </label>
            <label className="field">
              Password
              <input name="password" type="password" required autoComplete="current-password" />
            </label>
          </>
        ) : (
          <div className="field">
            <label htmlFor="token">Token</label>
            <input id="token" name="token" type="password" required autoComplete="off" />
            <small>The server names the file of its own token when it starts. A user’s token works too.</small>
          </div>
        )}
        {error && <Failure error={error} />}
        <button type="submit" className="primary" disabled={isBusy}>
          Log in
        </button>
      </form>
    </main>
  );
}
