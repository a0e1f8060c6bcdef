import {
  Bell,
  Box,
  Brain,
  Cable,
  CalendarClock,
  Database,
  Eye,
  File,
  Folder,
  FolderTree,
  type LucideIcon,
  Radio,
  RefreshCw,
  Share2,
  ShieldCheck,
  SquareFunction,
  Table2,
  Waves,
} from "lucide-react";

const ICONS: Readonly<Record<string, LucideIcon>> = {
  catalog: Database,
  schema: FolderTree,
  table: Table2,
  "external table": Table2,
  "dynamic table": RefreshCw,
  "materialized view": RefreshCw,
  view: Eye,
  stream: Waves,
  volume: Folder,
  files: File,
  model: Brain,
  function: SquareFunction,
  task: CalendarClock,
  pipe: Radio,
  sync: RefreshCw,
  alert: Bell,
  "quality rule": ShieldCheck,
  share: Share2,
  connection: Cable,
};

/** The picture for a type of asset. */
export function iconOf(type: string): LucideIcon {
  return ICONS[type] ?? Box;
}
