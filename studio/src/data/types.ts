// How the text of a value is understood, by the type of its column.

export type Family = "number" | "time" | "text" | "other";

export function familyOf(type: string): Family {
  if (/^(TINYINT|SMALLINT|INT|BIGINT|FLOAT|DOUBLE|DECIMAL\(.*)$/.test(type)) {
    return "number";
  }
  if (/^(DATE|TIMESTAMP\w*)$/.test(type)) {
    return "time";
  }
  return /^(ARRAY|MAP|STRUCT|INTERVAL|UNSUPPORTED)/.test(type) ? "other" : "text";
}

const TIME = /^([+-]?\d+)-(\d+)-(\d+)(?:[ T](\d+):(\d+):(\d+)(\.\d+)?)?(?:([+-])(\d+):(\d+))?/;

/** The seconds since 1970 of a date or a timestamp. One without a zone is taken as UTC. */
export function secondsOf(text: string): number {
  const [, year, month, day, hour = 0, minute = 0, second = 0, fraction = 0, sign, zoneHours = 0, zoneMinutes = 0] =
    TIME.exec(text) ?? [];
  const midnight = new Date(0).setUTCFullYear(Number(year), Number(month) - 1, Number(day)) / 1000;
  const offset = (sign === "-" ? -60 : 60) * (Number(zoneHours) * 60 + Number(zoneMinutes));
  return midnight + Number(hour) * 3600 + Number(minute) * 60 + Number(second) - offset + Number(fraction);
}

/** The nearest double to a number or a time. It places a value in a picture, and is never shown. */
export function approximate(text: string, family: Family): number {
  return family === "time" ? secondsOf(text) : Number(text.replace("inf", "Infinity"));
}
