import type { LucideIcon } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { Link } from "../state/router";

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Lakebed Studio`;
  }, [title]);
}

export interface Tab {
  readonly label: string;
  readonly to: string;
  readonly isCurrent: boolean;
}

interface PageProps {
  title: string;
  /** What stands above the title, such as the way back. */
  above?: ReactNode;
  /** What stands beside the title. */
  beside?: ReactNode;
  actions?: ReactNode;
  tabs?: readonly Tab[];
  children?: ReactNode;
}

export function Page({ title, above, beside, actions, tabs, children }: PageProps): ReactNode {
  useTitle(title);
  return (
    <div className="page">
      <header className={tabs ? "page-header has-tabs" : "page-header"}>
        {above && <div className="breadcrumbs">{above}</div>}
        <div className="row">
          <h1>{title}</h1>
          {beside}
          <div className="actions">{actions}</div>
        </div>
        {tabs && (
          <nav className="tabs" aria-label="Tabs">
            {tabs.map((tab) => (
              <Link key={tab.to} to={tab.to} aria-current={tab.isCurrent ? "page" : undefined}>
                {tab.label}
              </Link>
            ))}
          </nav>
        )}
      </header>
      {/* Each tab starts at its top. */}
      <div key={tabs?.find((tab) => tab.isCurrent)?.to} className="page-body">
        {children}
      </div>
    </div>
  );
}

export function Section({
  title,
  actions,
  children,
}: {
  title: string;
  actions?: ReactNode;
  children: ReactNode;
}): ReactNode {
  return (
    <div className="section">
      <div className="row">
        <h2>{title}</h2>
        <div className="actions">{actions}</div>
      </div>
      {children}
    </div>
  );
}

/** Figures or short facts side by side. Those without a value are left out. */
export function Figures({ figures }: { figures: Readonly<Record<string, ReactNode>> }): ReactNode {
  return (
    <dl className="figures">
      {Object.entries(figures).map(
        ([label, value]) =>
          value && (
            <div key={label}>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function FactList({ facts }: { facts: Iterable<readonly [string, string]> }): ReactNode {
  return (
    <dl className="card facts">
      {Array.from(facts, ([label, value]) => (
        <div key={`${label} ${value}`}>
          <dt>{label.startsWith("property ") ? label : label.replaceAll("_", " ")}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

interface IconButtonProps {
  icon: LucideIcon;
  label: string;
  onClick: () => void;
  disabled?: boolean;
}

export function IconButton({ icon: Icon, label, ...rest }: IconButtonProps): ReactNode {
  return (
    <button type="button" className="icon" aria-label={label} title={label} {...rest}>
      <Icon aria-hidden />
    </button>
  );
}

interface SwitchProps<T extends string> {
  label: string;
  options: readonly T[];
  value: T;
  onChange: (value: T) => void;
}

/** A choice among a few words. */
export function Switch<T extends string>({ label, options, value, onChange }: SwitchProps<T>): ReactNode {
  return (
    <fieldset className="switch" aria-label={label}>
      {options.map((option) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {option}
        </button>
      ))}
    </fieldset>
  );
}
