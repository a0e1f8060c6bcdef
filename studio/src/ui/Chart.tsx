// Bars, lines and points, which uPlot draws. The legend shows the server's own text of each value.

import { type ReactNode, useEffect, useRef } from "react";
import uPlot from "uplot";
import { useStore } from "../state/store";
import { isDark } from "../state/theme";

export interface Series {
  readonly label: string;
  /** Where each value is drawn. */
  readonly positions: readonly (number | null)[];
  readonly texts: readonly (string | null)[];
}

export interface ChartData {
  readonly kind: "Bars" | "Lines" | "Points";
  /** Its positions ascend. Those of categories are 0, 1, 2 and so on. */
  readonly x: Series;
  readonly scale: "categories" | "numbers" | "utc" | "local time";
  readonly ys: readonly Series[];
}

const COLORS = ["#12909e", "#e0822b", "#7c6ae6", "#d6528a", "#5a9e2f", "#3f7fe0"];
const FONT = "12px Inter, system-ui, sans-serif";
const MAX_LABEL_CHARACTERS = 16;
const LEGEND_HEIGHT = 36;
/** The part of a category's width that its bars take. */
const BARS_WIDTH = 0.72;

function legendValue({ texts }: Series): uPlot.Series.Value {
  return (_plot, _value, _series, index) => (index === null ? "" : (texts[index] ?? "NULL"));
}

/** The bars of one category stand side by side. */
function bars(position: number, seriesCount: number): uPlot.Series.PathBuilder | undefined {
  const width = BARS_WIDTH / seriesCount;
  const starts = (plot: uPlot): number[] => Array.from(plot.data[0], (x) => x - BARS_WIDTH / 2 + position * width);
  return uPlot.paths.bars?.({ disp: { x0: { unit: 1, values: starts }, size: { unit: 1, values: () => [width] } } });
}

function categoryAxis({ texts }: Series): uPlot.Axis {
  const label = (position: number): string => {
    const text = position in texts ? (texts[position] ?? "NULL") : "";
    return text.length > MAX_LABEL_CHARACTERS ? `${text.slice(0, MAX_LABEL_CHARACTERS - 1)}…` : text;
  };
  return {
    grid: { show: false },
    size: 30,
    incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500],
    space: 7 * Math.max(4, ...texts.map((_, position) => label(position).length)),
    values: (_, positions) => positions.map(label),
  };
}

/** For each least distance between two marks, in seconds, how a time is written. */
const TIME_LABELS = [
  [86_400 * 365, "{YYYY}"],
  [86_400 * 28, "{YYYY}-{MM}"],
  [86_400, "{YYYY}-{MM}-{DD}"],
  [60, "{MM}-{DD} {HH}:{mm}"],
  [1, "{HH}:{mm}:{ss}"],
  [0.001, "{HH}:{mm}:{ss}.{fff}"],
] as const;

function timeAxis(isUtc: boolean): uPlot.Axis {
  const values: uPlot.Axis.Values = (_plot, times, _axis, _space, distance) => {
    const write = uPlot.fmtDate(TIME_LABELS.find(([least]) => distance >= least)?.[1] ?? "");
    return times.map((seconds) => write(isUtc ? inUtc(seconds) : new Date(seconds * 1000)));
  };
  return { space: 110, size: 30, values };
}

function inUtc(seconds: number): Date {
  return uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC");
}

const numberLabels: uPlot.Axis.Values = (_, values) =>
  values.map((value) => value.toLocaleString("en-US", { maximumSignificantDigits: 12 }));

/** The range is wide enough for doubles to tell its marks apart, or uPlot would count through it for ever. */
const padded: uPlot.Range.Function = (_, low, high) => {
  const margin = Math.max((high - low) * 0.08, Math.abs(high) * 1e-9) || 1;
  return [low - margin, high + margin];
};

function optionsOf({ kind, x, scale, ys }: ChartData, element: HTMLElement): Omit<uPlot.Options, "width" | "height"> {
  const color = (name: string): string => getComputedStyle(element).getPropertyValue(name);
  const axis: uPlot.Axis = {
    stroke: color("--muted"),
    font: FONT,
    grid: { stroke: color("--line"), width: 1 },
    ticks: { show: false },
  };
  const series = ys.map((y, position): uPlot.Series => {
    const stroke = COLORS[position % COLORS.length];
    const looks: Record<typeof kind, uPlot.Series> = {
      Bars: { fill: stroke, width: 0, paths: bars(position, ys.length), points: { show: false } },
      Lines: { width: 2 },
      Points: { paths: () => null, points: { show: true, size: 5, fill: stroke } },
    };
    return { label: y.label, stroke, value: legendValue(y), ...looks[kind] };
  });
  const withZero: uPlot.Range.Function = (_, low, high) => [
    Math.min(0, low * 1.08),
    Math.max(0, high * 1.08) || Number(low >= 0),
  ];
  return {
    padding: [12, 40, 0, 4],
    cursor: { y: false, drag: { x: false }, points: kind === "Bars" ? { show: false } : {} },
    ...(scale === "utc" && { tzDate: inUtc }),
    scales: {
      x:
        scale === "categories"
          ? { time: false, range: [-0.5, x.positions.length - 0.5] }
          : { time: scale !== "numbers" },
      y: kind === "Bars" || scale === "local time" ? { range: withZero } : { range: padded },
    },
    axes: [
      {
        ...axis,
        ...(scale === "categories"
          ? categoryAxis(x)
          : scale === "numbers"
            ? { space: 110, values: numberLabels }
            : timeAxis(scale === "utc")),
      },
      {
        ...axis,
        values: numberLabels,
        size: (_, values) => 18 + 7 * Math.max(2, ...(values ?? []).map((value) => value?.length ?? 0)),
      },
    ],
    series: [{ label: x.label, value: legendValue(x) }, ...series],
  };
}

export function Chart({ label, data }: { label: string; data: ChartData }): ReactNode {
  const container = useRef<HTMLDivElement>(null);
  const isDarkNow = useStore(isDark);
  // biome-ignore lint/correctness/useExhaustiveDependencies: The colours of the axes come from the theme.
  useEffect(() => {
    const element = container.current;
    if (!element) {
      return;
    }
    const positions = [data.x, ...data.ys].map((series) => series.positions) as unknown as uPlot.AlignedData;
    const size = (): { width: number; height: number } => ({
      width: element.clientWidth,
      height: element.clientHeight - LEGEND_HEIGHT,
    });
    const plot = new uPlot({ ...optionsOf(data, element), ...size() }, positions, element);
    const observer = new ResizeObserver(() => plot.setSize(size()));
    observer.observe(element);
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, [data, isDarkNow]);
  return (
    <figure className="chart" aria-label={label}>
      <div ref={container} />
    </figure>
  );
}
