import type { ComponentType, ReactNode } from "react";
import { href } from "../state/router";
import { Page } from "./Page";
import { NoSuchPage } from "./States";

export interface Part {
  /** The second part of its address. */
  readonly id: string;
  readonly label: string;
  readonly Content: ComponentType;
}

interface TabbedModuleProps {
  module: string;
  title: string;
  /** The first is shown by default. */
  parts: readonly Part[];
  current: string | undefined;
}

/** The page of a module that has a tab for each of its parts. */
export function TabbedModule({ module, title, parts, current }: TabbedModuleProps): ReactNode {
  const shown = current === undefined ? parts[0] : parts.find(({ id }) => id === current);
  const tabs = parts.map((part) => ({ label: part.label, to: href([module, part.id]), isCurrent: part === shown }));
  return (
    <Page title={title} tabs={tabs}>
      {shown ? <shown.Content /> : <NoSuchPage />}
    </Page>
  );
}
