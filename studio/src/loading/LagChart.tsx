import { type ReactNode, useEffect, useState } from "react";
import { TimeChart } from "../ui/TimeChart";

const MAX_POINTS = 300;

/** The lag while this page has been open. Each new `sample` adds a point. */
export function LagChart({ sample, seconds }: { sample: object; seconds: string }): ReactNode {
  const [points, setPoints] = useState<readonly (readonly [string, string])[]>([]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: A new sample counts even if its lag is the same.
  useEffect(
    () => setPoints((earlier) => [...earlier.slice(1 - MAX_POINTS), [new Date().toISOString(), seconds]]),
    [sample, seconds],
  );
  return <TimeChart label="Lag in seconds" points={points} />;
}
