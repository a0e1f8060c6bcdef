import { X } from "lucide-react";
import type { ReactNode } from "react";
import { Store, useStore } from "../state/store";
import { asError } from "../state/useLoad";
import { IconButton } from "./Page";

interface Toast {
  readonly id: number;
  readonly message: string;
  readonly isFailure: boolean;
}

const toasts = new Store<readonly Toast[]>([]);
let lastId = 0;

function dismiss(id: number): void {
  toasts.set(toasts.get().filter((toast) => toast.id !== id));
}

function show(message: string, isFailure: boolean): number {
  lastId += 1;
  toasts.set([
    ...toasts
      .get()
      .filter((toast) => toast.isFailure)
      .slice(-2),
    { id: lastId, message, isFailure },
  ]);
  return lastId;
}

export function tell(message: string): void {
  setTimeout(dismiss, 4000, show(message, false));
}

/** A failure stays until it is closed. */
export function tellFailure(cause: unknown): void {
  show(asError(cause).message, true);
}

export function Toasts(): ReactNode {
  return (
    <div className="toasts" aria-live="polite">
      {useStore(toasts).map(({ id, message, isFailure }) => (
        <div key={id} className={isFailure ? "toast bad" : "toast"}>
          <p>{message}</p>
          <IconButton icon={X} label="Dismiss" onClick={() => dismiss(id)} />
        </div>
      ))}
    </div>
  );
}
