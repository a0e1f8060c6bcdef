import { ChartColumn } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import type { Cell, Rows } from "../../api/rows";
import { count, counted } from "../../data/format";
import { approximate, type Family, familyOf } from "../../data/types";
import { Chart, type ChartData, type Series } from "../../ui/Chart";
import { Input } from "../../ui/Fields";
import { Switch } from "../../ui/Page";
import { Empty } from "../../ui/States";

const KINDS = ["Bars", "Lines", "Points"] as const;
const MAX_CATEGORIES = 500;
const MAX_SERIES = 6;

interface Choice {
  readonly kind: ChartData["kind"];
  readonly x: number;
  readonly ys: readonly number[];
}

function firstChoice(families: readonly Family[]): Choice {
  const x = Math.max(
    0,
    families.findIndex((family) => family !== "number"),
  );
  const y = families.lastIndexOf("number");
  return { kind: families[x] === "time" || families[x] === "number" ? "Lines" : "Bars", x, ys: y < 0 ? [] : [y] };
}

function position(cell: Cell, family: Family): number | null {
  const value = cell === null ? Number.NaN : approximate(cell, family);
  return Number.isFinite(value) ? value : null;
}

function extentOf(positions: readonly (number | null)[]): { span: number; magnitude: number } {
  const values = positions.filter((value) => value !== null);
  const low = values.reduce((least, value) => Math.min(least, value), values[0] ?? 0);
  const high = values.reduce((most, value) => Math.max(most, value), values[0] ?? 0);
  return { span: high - low, magnitude: Math.max(-low, high) };
}

/** uPlot has no marks for an axis beyond these. */
function isDrawable(magnitude: number): boolean {
  return magnitude === 0 || (magnitude > 1e-12 && magnitude < 1e24);
}

/** Each row is one bar or one point. Nothing is added up, so the picture shows what the query has given. */
function chartOf(rows: Rows, { kind, x, ys }: Choice): ChartData {
  const family = familyOf(rows.columns[x]?.type ?? "");
  const places = rows
    .column(x)
    .map((cell) => (family === "number" || family === "time" ? position(cell, family) : null));
  const { span, magnitude } = extentOf(places);
  // Large ids that lie close together have no places of their own on an axis of doubles.
  const isCategorical = kind === "Bars" || !(span > magnitude * 1e-11) || !isDrawable(magnitude);
  const xs = isCategorical ? Array.from(places.keys()) : places;
  const drawn = Array.from(xs.keys())
    .filter((row) => xs[row] !== null)
    .sort((left, right) => (xs[left] ?? 0) - (xs[right] ?? 0));
  const series = (column: number): Series => {
    const cells = rows.column(column);
    const texts = drawn.map((row) => cells[row] ?? null);
    return { label: rows.columns[column]?.name ?? "", texts, positions: texts.map((text) => position(text, "number")) };
  };
  return {
    kind,
    scale: isCategorical ? "categories" : family === "time" ? "utc" : "numbers",
    x: { ...series(x), positions: drawn.map((row) => xs[row] ?? null) },
    ys: ys.map(series),
  };
}

export function ResultChart({ rows }: { rows: Rows }): ReactNode {
  const families = rows.columns.map(({ type }) => familyOf(type));
  const [choice, setChoice] = useState(() => firstChoice(families));
  const data = useMemo(() => chartOf(rows, choice), [rows, choice]);
  if (!families.includes("number") || rows.count === 0) {
    return <Empty icon={ChartColumn} title="A chart needs rows with a column of numbers" />;
  }
  const toggle = (column: number): void =>
    setChoice({
      ...choice,
      ys: choice.ys.includes(column)
        ? choice.ys.filter((own) => own !== column)
        : [...choice.ys, column].slice(-MAX_SERIES),
    });
  const columns = rows.columns.map(({ name }, index) => ({ name, index }));
  const leftOut = rows.count - data.x.positions.length;
  const axis = {
    name: "x",
    label: "Horizontal axis",
    options: columns.map(({ name, index }) => [String(index), name] as const),
  };
  return (
    <div className="with-settings">
      {data.scale === "categories" && rows.count > MAX_CATEGORIES ? (
        <Empty icon={ChartColumn} title={`${count(rows.count)} rows are too many categories`}>
          Group them in the query into at most {MAX_CATEGORIES}, or draw lines over a number or a time.
        </Empty>
      ) : !isDrawable(Math.max(0, ...data.ys.map(({ positions }) => extentOf(positions).magnitude))) ? (
        <Empty icon={ChartColumn} title="These values are too large or too small to draw">
          Scale them in the query.
        </Empty>
      ) : choice.ys.length === 0 ? (
        <Empty icon={ChartColumn} title="Choose the values to draw" />
      ) : (
        <Chart label="Chart of the result" data={data} />
      )}
      <div className="settings">
        <Switch
          label="Kind of chart"
          options={KINDS}
          value={choice.kind}
          onChange={(kind) => setChoice({ ...choice, kind })}
        />
        <Input field={axis} value={String(choice.x)} onChange={(x) => setChoice({ ...choice, x: Number(x) })} />
        <fieldset className="field">
          <legend>Values</legend>
          {columns
            .filter(({ index }) => families[index] === "number")
            .map(({ name, index }) => (
              <Input
                key={index}
                field={{ name, label: name, kind: "checkbox" }}
                value={choice.ys.includes(index) ? "on" : ""}
                onChange={() => toggle(index)}
              />
            ))}
        </fieldset>
        {leftOut > 0 && <small>Left out, for want of a place on the axis: {counted(leftOut, "row")}.</small>}
      </div>
    </div>
  );
}
