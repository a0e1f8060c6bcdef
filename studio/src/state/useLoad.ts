import { useEffect, useEffectEvent, useState } from "react";
import { Store, useStore } from "./store";

/** It rises whenever the console has changed the lake, so that the page loads its data again. */
const revision = new Store(0);

export function reloadAll(): void {
  revision.set(revision.get() + 1);
}

/** While a value is loading for the first time, it has neither a value nor an error. */
export interface Load<T> {
  readonly value?: T;
  readonly error?: Error;
  /** Beside an error, the value that was loaded before it. */
  readonly earlier?: T;
}

export function asError(cause: unknown): Error {
  return cause instanceof Error ? cause : new Error(String(cause));
}

/**
 * The result of `load`, which runs again when `key` or the lake changes, and every `refreshSeconds` while the page is
 * visible. The result for another key is never returned.
 */
export function useLoad<T>(key: string, load: (signal: AbortSignal) => Promise<T>, refreshSeconds = 0): Load<T> {
  const [outcome, setOutcome] = useState<Load<T> & { key?: string }>({});
  const start = useEffectEvent(load);
  const lakeRevision = useStore(revision);
  // biome-ignore lint/correctness/useExhaustiveDependencies: A new revision is a reason to load again.
  useEffect(() => {
    const controller = new AbortController();
    let timer = 0;
    const run = async (isRefresh: boolean): Promise<void> => {
      if (!isRefresh || !document.hidden) {
        const loaded = await start(controller.signal).then(
          (value) => ({ value }),
          (cause: unknown) => ({ error: asError(cause) }),
        );
        if (controller.signal.aborted) {
          return;
        }
        setOutcome((before) => ({
          key,
          ...loaded,
          earlier: before.key === key ? (before.value ?? before.earlier) : undefined,
        }));
      }
      if (refreshSeconds > 0) {
        timer = window.setTimeout(run, refreshSeconds * 1000, true);
      }
    };
    void run(false);
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [key, lakeRevision, refreshSeconds]);
  return outcome.key === key ? outcome : {};
}

/** `value`, once it has stayed the same for a moment. */
export function useSettled<T>(value: T, milliseconds = 250): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), milliseconds);
    return () => clearTimeout(timer);
  }, [value, milliseconds]);
  return settled;
}
