import { useState } from "react";
import { asError } from "./useLoad";

export interface Work {
  readonly isBusy: boolean;
  readonly error: Error | undefined;
  readonly start: (work: () => Promise<unknown>) => void;
}

/** The state of something that the user starts, and then waits for. */
export function useWork(): Work {
  const [state, setState] = useState<{ isBusy: boolean; error?: Error }>({ isBusy: false });
  const start = (work: () => Promise<unknown>): void => {
    setState({ isBusy: true });
    work().then(
      () => setState({ isBusy: false }),
      (cause: unknown) => setState({ isBusy: false, error: asError(cause) }),
    );
  };
  return { isBusy: state.isBusy, error: state.error, start };
}
