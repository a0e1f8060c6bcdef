import type { ReactNode } from "react";
import type { Path } from "../api/quoting";
import { type Part, TabbedModule } from "../ui/TabbedModule";
import { Grants } from "./Grants";
import { WhoCanRead } from "./Readers";
import { Roles } from "./Roles";
import { Tokens } from "./Tokens";
import { Users } from "./Users";
import { Workspaces } from "./Workspaces";

const PARTS: readonly Part[] = [
  { id: "users", label: "Users", Content: Users },
  { id: "roles", label: "Roles", Content: Roles },
  { id: "workspaces", label: "Workspaces", Content: Workspaces },
  { id: "tokens", label: "Tokens", Content: Tokens },
  { id: "grants", label: "Grants", Content: Grants },
  { id: "readers", label: "Who can read", Content: WhoCanRead },
];

export function Access({ path: [part] }: { path: Path }): ReactNode {
  return <TabbedModule module="access" title="Access" parts={PARTS} current={part} />;
}
