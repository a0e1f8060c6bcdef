import { Code2, LogOut, Moon, Search, Sun } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";
import { credentials } from "../api/http";
import { chooseWorkspace, currentUser, logOut } from "../api/login";
import { query } from "../api/sql";
import { href, Link } from "../state/router";
import { useStore } from "../state/store";
import { isDark, toggleTheme } from "../state/theme";
import { useLoad } from "../state/useLoad";
import { Input } from "../ui/Fields";
import { IconButton } from "../ui/Page";
import { Logo } from "./Logo";
import { MODULES } from "./modules";
import { Palette } from "./Palette";
import { SqlLog } from "./SqlLog";

function WorkspaceChoice(): ReactNode {
  const { value = [] } = useLoad("workspaces", (signal) => query<"name">("SHOW WORKSPACES", signal));
  const current = useStore(credentials).workspace || "default";
  const field = { name: "workspace", label: "Workspace", options: value.map(({ name }) => name) };
  return value.length > 1 && <Input field={field} value={current} onChange={chooseWorkspace} />;
}

export function Navigation({ current }: { current: string | undefined }): ReactNode {
  const [open, setOpen] = useState<"palette" | "log">();
  const isDarkNow = useStore(isDark);
  const user = useStore(currentUser);
  useEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      if (event.key === "k" && (event.ctrlKey || event.metaKey) && !event.defaultPrevented) {
        event.preventDefault();
        setOpen("palette");
      }
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  return (
    <nav className="navigation" aria-label="Modules">
      <div className="brand">
        <Logo />
        <span>Lakebed</span>
      </div>
      <button type="button" className="search" title="Search" onClick={() => setOpen("palette")}>
        <Search aria-hidden />
        <span>Search</span>
        <kbd>Ctrl K</kbd>
      </button>
      {MODULES.map(({ id, label, icon: Icon }) => (
        <Link key={id} to={href([id])} title={label} aria-current={id === current ? "page" : undefined}>
          <Icon aria-hidden />
          <span>{label}</span>
        </Link>
      ))}
      <footer>
        <WorkspaceChoice />
        <button type="button" title="Show the SQL" onClick={() => setOpen("log")}>
          <Code2 aria-hidden />
          <span>Show the SQL</span>
        </button>
        <div className="row">
          <span className="user" title={user}>
            {user}
          </span>
          <IconButton
            icon={isDarkNow ? Sun : Moon}
            label={isDarkNow ? "Light theme" : "Dark theme"}
            onClick={toggleTheme}
          />
          <IconButton icon={LogOut} label="Log out" onClick={logOut} />
        </div>
      </footer>
      {open === "palette" && <Palette onClose={() => setOpen(undefined)} />}
      {open === "log" && <SqlLog onClose={() => setOpen(undefined)} />}
    </nav>
  );
}
