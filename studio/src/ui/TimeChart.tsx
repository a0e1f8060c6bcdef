import { type ReactNode, useMemo } from "react";
import { clockTime } from "../data/format";
import { secondsOf } from "../data/types";
import { Chart, type ChartData } from "./Chart";

interface TimeChartProps {
  label: string;
  /** Each is a time and a number, in any order. */
  points: readonly (readonly [time: string, value: string])[];
}

/** One figure over time, on this machine's clock. It takes two points to draw it. */
export function TimeChart({ label, points }: TimeChartProps): ReactNode {
  // The same points, loaded again, do not draw it again.
  const text = JSON.stringify(points);
  const data = useMemo((): ChartData => {
    const ordered = (JSON.parse(text) as [string, string][]).sort(
      ([left], [right]) => secondsOf(left) - secondsOf(right),
    );
    const [times, values] = [ordered.map(([time]) => time), ordered.map(([, value]) => value)];
    return {
      kind: "Lines",
      scale: "local time",
      x: { label: "Time", positions: times.map(secondsOf), texts: times.map((time) => clockTime(time)) },
      ys: [{ label, positions: values.map((value) => (value === "" ? null : Number(value))), texts: values }],
    };
  }, [text, label]);
  return (
    points.length > 1 && (
      <div className="card small-chart">
        <Chart label={`${label} over time`} data={data} />
      </div>
    )
  );
}
