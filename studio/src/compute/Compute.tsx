import type { ReactNode } from "react";
import type { Path } from "../api/quoting";
import { type Part, TabbedModule } from "../ui/TabbedModule";
import { Clusters } from "./Clusters";
import { Jobs } from "./Jobs";
import { Bill, Usage } from "./Usage";

const PARTS: readonly Part[] = [
  { id: "clusters", label: "Clusters", Content: Clusters },
  { id: "jobs", label: "Jobs", Content: Jobs },
  { id: "usage", label: "Usage", Content: Usage },
  { id: "bill", label: "Bill", Content: Bill },
];

export function Compute({ path: [part] }: { path: Path }): ReactNode {
  return <TabbedModule module="compute" title="Compute" parts={PARTS} current={part} />;
}
