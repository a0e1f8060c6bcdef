import { Component, type ReactNode, useEffect } from "react";
import { credentials } from "../api/http";
import { currentUser, resumeLogin } from "../api/login";
import { go, href, usePath } from "../state/router";
import { useStore } from "../state/store";
import { useLoad } from "../state/useLoad";
import { Failure, Loaded, NoSuchPage } from "../ui/States";
import { Toasts } from "../ui/toasts";
import { Login } from "./Login";
import { MODULES } from "./modules";
import { Navigation } from "./Navigation";

/** Keeps the navigation working if a page fails to draw itself. */
class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  override state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error): { error: Error } {
    return { error };
  }

  override render(): ReactNode {
    return this.state.error ? <Failure error={this.state.error} /> : this.props.children;
  }
}

function Console(): ReactNode {
  const [first, ...rest] = usePath();
  const module = MODULES.find(({ id }) => id === first);
  useEffect(() => {
    if (first === undefined) {
      go(href(["worksheets"]), "replace");
    }
  }, [first]);
  return (
    <>
      <a className="skip" href="#main">
        Skip to the page
      </a>
      <Navigation current={first} />
      <main id="main" tabIndex={-1}>
        <Boundary key={first}>{module ? <module.Page path={rest} /> : first && <NoSuchPage />}</Boundary>
      </main>
      <Toasts />
    </>
  );
}

export function App(): ReactNode {
  const user = useStore(currentUser);
  const { hasExpired } = useStore(credentials);
  const resumed = useLoad("login", async () => {
    if (!currentUser.get()) {
      await resumeLogin();
    }
    return true;
  });
  if (!user) {
    return <Loaded load={resumed}>{() => <Login />}</Loaded>;
  }
  // The console stays in the page while the user logs in again, so that their worksheets lose nothing.
  return (
    <>
      {hasExpired && <Login />}
      <div className="console" hidden={hasExpired}>
        <Console />
      </div>
    </>
  );
}
