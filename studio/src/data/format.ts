// Counts, sizes and times for people. The values of a result are never formatted.

import { secondsOf } from "./types";

export function count(value: string | number): string {
  return String(value).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function counted(value: string | number, noun: string): string {
  return `${count(value)} ${noun}${String(value) === "1" ? "" : "s"}`;
}

export function size(bytes: string | number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Number(bytes))) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return bytes === "" ? "" : `${(Number(bytes) / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${unit}`;
}

export function duration(value: string | number): string {
  const seconds = Number(value);
  if (value === "" || Number.isNaN(seconds)) {
    return "";
  }
  if (seconds === 0) {
    return "0 s";
  }
  if (seconds < 1) {
    return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  }
  if (seconds < 120) {
    return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  }
  if (seconds < 7200) {
    return `${Math.round(seconds / 60)} min`;
  }
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

export function secondsSince(time: string): number {
  return Date.now() / 1000 - secondsOf(time);
}

/** A time of the server on the clock of this machine, or of another zone. */
export function clockTime(time: string, timeZone?: string): string {
  // Swedish writes a time as ISO 8601 does.
  return time && new Date(secondsOf(time) * 1000).toLocaleString("sv-SE", { timeZone });
}

export function capitalized(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
