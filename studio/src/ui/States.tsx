// What a page shows while it loads, when it has nothing, and when it has failed.

import { CircleAlert, Info, Lock, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { hasKind } from "../api/http";
import { href, Link } from "../state/router";
import { type Load, reloadAll } from "../state/useLoad";

export function Loading({ label = "Loading…" }: { label?: string }): ReactNode {
  return (
    <div className="loading" role="status">
      <span className="spinner" />
      {label}
    </div>
  );
}

export function Failure({ error, children }: { error: Error | string; children?: ReactNode }): ReactNode {
  const Icon = hasKind(error, "PermissionDenied") ? Lock : CircleAlert;
  return (
    <div className="notice bad" role="alert">
      <Icon aria-hidden />
      <p>{typeof error === "string" ? error : error.message}</p>
      {children}
    </div>
  );
}

export function Notice({ children }: { children: ReactNode }): ReactNode {
  return (
    <div className="notice" role="note">
      <Info aria-hidden />
      <p>{children}</p>
    </div>
  );
}

interface EmptyProps {
  icon?: LucideIcon;
  title: string;
  children?: ReactNode;
  actions?: ReactNode;
}

export function Empty({ icon: Icon, title, children, actions }: EmptyProps): ReactNode {
  return (
    <div className="empty">
      {Icon && <Icon aria-hidden />}
      <strong>{title}</strong>
      {children && <p>{children}</p>}
      {actions && <div className="row">{actions}</div>}
    </div>
  );
}

export function Loaded<T>({ load, children }: { load: Load<T>; children: (value: T) => ReactNode }): ReactNode {
  if (load.error) {
    return (
      <Failure error={load.error}>
        <button type="button" onClick={reloadAll}>
          Try again
        </button>
      </Failure>
    );
  }
  return load.value === undefined ? <Loading /> : children(load.value);
}

export function NoSuchPage(): ReactNode {
  return (
    <Empty icon={CircleAlert} title="There is no such page" actions={<Link to={href([])}>Go to the worksheets</Link>} />
  );
}
