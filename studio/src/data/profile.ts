// The distribution of each column of a result.

import type { Column, Rows } from "../api/rows";
import { compareValues } from "./order";
import { approximate, type Family, familyOf } from "./types";

export const MAX_DISTINCT = 50_000;
const BINS = 24;
const TOP_VALUES = 5;
const ROWS_BETWEEN_PAUSES = 20_000;

export interface Profile {
  readonly column: Column;
  readonly nulls: number;
  /** It is missing if there are more than `MAX_DISTINCT`. */
  readonly distinct?: number;
  readonly least?: string;
  readonly greatest?: string;
  /** For numbers and times, how many finite values lie in each of some equal ranges. */
  readonly bins: readonly number[];
  /** The most frequent values with their counts, if all were counted. */
  readonly top: readonly (readonly [string, number])[];
}

class Tally {
  private nulls = 0;
  private counts: Map<string, number> | undefined = new Map();
  private extremes?: { least: string; greatest: string; low: number; high: number };
  private readonly positions: number[] = [];
  private readonly family: Family;

  constructor(private readonly column: Column) {
    this.family = familyOf(column.type);
  }

  add(value: string | null): void {
    if (value === null) {
      this.nulls += 1;
      return;
    }
    // Zero has two spellings.
    const key = value === "-0.0" && this.family === "number" ? "0.0" : value;
    this.counts?.set(key, (this.counts.get(key) ?? 0) + 1);
    if (this.counts && this.counts.size > MAX_DISTINCT) {
      this.counts = undefined;
    }
    if (this.family !== "other") {
      this.widen(value);
    }
  }

  private widen(value: string): void {
    const near = this.family === "text" ? Number.NaN : approximate(value, this.family);
    if (Number.isFinite(near)) {
      this.positions.push(near);
    }
    this.extremes ??= { least: value, greatest: value, low: near, high: near };
    const { extremes } = this;
    // The doubles settle most comparisons.
    if (
      !(near > extremes.low) &&
      value !== extremes.least &&
      compareValues(value, extremes.least, this.column.type) < 0
    ) {
      [extremes.least, extremes.low] = [value, near];
    }
    if (
      !(near < extremes.high) &&
      value !== extremes.greatest &&
      compareValues(value, extremes.greatest, this.column.type) > 0
    ) {
      [extremes.greatest, extremes.high] = [value, near];
    }
  }

  private bins(): number[] {
    const low = this.positions.reduce((least, value) => Math.min(least, value), Number.POSITIVE_INFINITY);
    const high = this.positions.reduce((most, value) => Math.max(most, value), Number.NEGATIVE_INFINITY);
    const bins = new Array<number>(high > low ? BINS : 0).fill(0);
    for (const value of high > low ? this.positions : []) {
      // Halves cannot overflow.
      const bin = Math.min(BINS - 1, Math.floor(((value / 2 - low / 2) / (high / 2 - low / 2)) * BINS) || 0);
      bins[bin] = (bins[bin] ?? 0) + 1;
    }
    return bins;
  }

  finish(): Profile {
    const top = [...(this.counts ?? [])].sort((left, right) => right[1] - left[1]).slice(0, TOP_VALUES);
    const { column, nulls, extremes, counts } = this;
    const bins = counts && counts.size <= TOP_VALUES ? [] : this.bins();
    return { column, nulls, distinct: counts?.size, least: extremes?.least, greatest: extremes?.greatest, bins, top };
  }
}

/** It pauses now and then, so that the page stays responsive. */
export async function profile(rows: Rows, signal?: AbortSignal): Promise<Profile[]> {
  const tallies = rows.columns.map((column) => new Tally(column));
  for (let position = 0; position < rows.count; position++) {
    rows.row(position).forEach((cell, index) => {
      tallies[index]?.add(cell);
    });
    if (position % ROWS_BETWEEN_PAUSES === ROWS_BETWEEN_PAUSES - 1) {
      await new Promise((resume) => setTimeout(resume));
      signal?.throwIfAborted();
    }
  }
  return tallies.map((tally) => tally.finish());
}
