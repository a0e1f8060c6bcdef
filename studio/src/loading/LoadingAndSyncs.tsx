import type { ReactNode } from "react";
import * as quote from "../api/quoting";
import { type Part, TabbedModule } from "../ui/TabbedModule";
import { Connections } from "./Connections";
import { FileLoad } from "./files/FileLoad";
import { Uploads } from "./files/Uploads";
import { NewSync } from "./NewSync";
import { Pipe, Pipes } from "./Pipes";
import { Sync, Syncs } from "./Syncs";

const PARTS: readonly Part[] = [
  { id: "files", label: "Files", Content: Uploads },
  { id: "connections", label: "Connections", Content: Connections },
  { id: "syncs", label: "Syncs", Content: Syncs },
  { id: "pipes", label: "Pipes", Content: Pipes },
];

export function LoadingAndSyncs({ path: [part, ...rest] }: { path: quote.Path }): ReactNode {
  const key = quote.path(rest);
  if (part === "new-sync") {
    return <NewSync />;
  }
  if (part === "files" && rest.length > 0) {
    return <FileLoad key={key} upload={rest} />;
  }
  if (rest.length > 0) {
    return part === "syncs" ? <Sync key={key} path={rest} /> : <Pipe key={key} path={rest} />;
  }
  return <TabbedModule module="loading" title="Loading and syncs" parts={PARTS} current={part} />;
}
