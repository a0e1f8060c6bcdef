import type { ReactNode } from "react";
import type { Path } from "../api/quoting";
import { type Part, TabbedModule } from "../ui/TabbedModule";
import { Chat } from "./Chat";
import { McpSetup } from "./McpSetup";

const PARTS: readonly Part[] = [
  { id: "conversation", label: "Conversation", Content: Chat },
  { id: "mcp", label: "Your own agent, by MCP", Content: McpSetup },
];

export function Agent({ path: [part] }: { path: Path }): ReactNode {
  return <TabbedModule module="agent" title="Agent" parts={PARTS} current={part} />;
}
