import {
  Activity,
  CalendarClock,
  Cpu,
  Database,
  GitBranch,
  Import,
  KeyRound,
  type LucideIcon,
  Sparkles,
  SquareTerminal,
} from "lucide-react";
import type { ComponentType } from "react";
import { Access } from "../access/Access";
import { Agent } from "../agent/Agent";
import type { Path } from "../api/quoting";
import { Branches } from "../branches/Branches";
import { Catalog } from "../catalog/Catalog";
import { Compute } from "../compute/Compute";
import { LoadingAndSyncs } from "../loading/LoadingAndSyncs";
import { Quality } from "../quality/Quality";
import { Tasks } from "../tasks/Tasks";
import { Worksheets } from "../worksheets/Worksheets";

export interface Module {
  /** The first part of its pages' addresses. */
  readonly id: string;
  readonly label: string;
  readonly icon: LucideIcon;
  /** It gets the other parts of the address. */
  readonly Page: ComponentType<{ path: Path }>;
}

export const MODULES: readonly Module[] = [
  { id: "worksheets", label: "Worksheets", icon: SquareTerminal, Page: Worksheets },
  { id: "catalog", label: "Catalog", icon: Database, Page: Catalog },
  { id: "branches", label: "Branches", icon: GitBranch, Page: Branches },
  { id: "loading", label: "Loading", icon: Import, Page: LoadingAndSyncs },
  { id: "tasks", label: "Tasks", icon: CalendarClock, Page: Tasks },
  { id: "quality", label: "Quality", icon: Activity, Page: Quality },
  { id: "compute", label: "Compute", icon: Cpu, Page: Compute },
  { id: "access", label: "Access", icon: KeyRound, Page: Access },
  { id: "agent", label: "Agent", icon: Sparkles, Page: Agent },
];
