// How an uploaded file is read, and the SQL for that.

import * as quote from "../../api/quoting";
import type { Column } from "../../api/rows";
import type { Field, Values } from "../../ui/Fields";

/** A file waits in this folder of the user's own volume until it is loaded. */
export const UPLOAD_FOLDER = "studio/uploads/";

const FORMATS: Readonly<Record<string, RegExp>> = {
  CSV: /\.(csv|tsv|txt)$/,
  JSON: /\.(json|jsonl|ndjson)$/,
  PARQUET: /\.parquet$/,
  XLSX: /\.xls[xm]$/,
  AVRO: /\.avro$/,
};

function detected(name: string, label: string, options: readonly (readonly [string, string])[]): Field {
  return { name, label, isOptional: true, options: [["", "detect"], ...options] };
}

function free(name: string, label: string, placeholder: string): Field {
  return { name, label, placeholder, isOptional: true };
}

const HEADER = detected("header", "Header", [
  ["true", "the first line has names"],
  ["false", "there is none"],
]);
const ENCODING = free("encoding", "Encoding", "detect");
const DATES = detected("date_format", "Dates", [
  ["DMY", "day first"],
  ["MDY", "month first"],
]);
const SAMPLE: Field = {
  name: "sample_size",
  label: "Find types in",
  isOptional: true,
  options: [
    ["", "the first 8 MB"],
    ["-1", "the whole file"],
  ],
};

/** The name of each field is that of the reader's option. */
const OPTIONS: Readonly<Record<string, readonly Field[]>> = {
  CSV: [
    detected("delimiter", "Separator", [
      [",", "comma"],
      [";", "semicolon"],
      ["\t", "tab"],
      ["|", "bar"],
    ]),
    HEADER,
    free("skip", "Lines above the header", "detect"),
    ENCODING,
    detected("decimal_separator", "Decimal sign", [
      [".", "point"],
      [",", "comma"],
    ]),
    DATES,
    free("null", "Text for NULL", "an empty field"),
    SAMPLE,
  ],
  JSON: [ENCODING, SAMPLE],
  XLSX: [free("sheet", "Sheet", "the first"), free("range", "Cells", "B3:F100"), HEADER, DATES],
};

export function readingFields(fileName: string, chosenFormat: string | undefined): Field[] {
  const plainName = fileName.toLowerCase().replace(/\.(gz|zst)$/, "");
  const initial = Object.keys(FORMATS).find((format) => FORMATS[format]?.test(plainName)) ?? "CSV";
  return [
    { name: "format", label: "Format", options: Object.keys(FORMATS), initial },
    ...(OPTIONS[chosenFormat ?? initial] ?? []),
  ];
}

/** Whether the format leaves the types to the reader, so that the user may correct them. */
export function hasInferredTypes(format: string | undefined): boolean {
  return !!format && format in OPTIONS;
}

/** What follows FROM to read the file. `types` has the corrected types, by the names of their columns. */
export function sourceClause(file: string, { format, ...chosen }: Values, types: ReadonlyMap<string, string>): string {
  const stated = Array.from(types, ([name, type]) => `${quote.name(name)} ${type}`).join(", ");
  const options = Object.entries({ ...chosen, types: stated })
    .filter(([, value]) => value)
    .map(([name, value]) => `${quote.text(name)} = ${quote.text(value)}`);
  return quote.clauses(
    `USER VOLUME USING ${format}`,
    options.length > 0 && `OPTIONS (${options.join(", ")})`,
    `FILES (${quote.text(file)})`,
  );
}

export function tableNameFor(fileName: string): string {
  return fileName
    .replace(/(\.(gz|zst))?$/i, "")
    .replace(/\.[^.]*$/, "")
    .replace(/[^\p{L}\p{N}]+/gu, "_")
    .replace(/^_|_$/g, "")
    .toLowerCase();
}

/** The reader numbers the columns of a file that has no names for them. */
export function hasHeader(columns: readonly Column[]): boolean {
  return columns.some(({ name }, index) => name !== `column${index + 1}`);
}
