import type { ReactNode } from "react";
import * as quote from "../api/quoting";
import { type Part, TabbedModule } from "../ui/TabbedModule";
import { Alerts } from "./Alerts";
import { Health } from "./Health";
import { RulePage } from "./RulePage";
import { Rules } from "./Rules";

const PARTS: readonly Part[] = [
  { id: "health", label: "Failing or late", Content: Health },
  { id: "rules", label: "Rules", Content: Rules },
  { id: "alerts", label: "Alerts", Content: Alerts },
];

export function Quality({ path: [part, ...rest] }: { path: quote.Path }): ReactNode {
  return part === "rules" && rest.length > 0 ? (
    <RulePage key={quote.path(rest)} path={rest} />
  ) : (
    <TabbedModule module="quality" title="Quality and monitoring" parts={PARTS} current={part} />
  );
}
