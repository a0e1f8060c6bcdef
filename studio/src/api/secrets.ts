// Keeps passwords and keys out of what the console stores and shows.

const STRING = String.raw`(?:[eE]'(?:[^'\\]|\\.|'')*(?:'|$)|'(?:[^']|'')*(?:'|$)|"(?:[^"]|"")*(?:"|$)|\$\$.*?(?:\$\$|$))`;
const COMMENT = String.raw`--[^\n]*|/\*.*?\*/`;
const GAP = String.raw`(?:\s|${COMMENT})`;
const DEFINITION = String.raw`\b(?:create|alter)(?:${GAP}+(?:or|replace|catalog|storage|external|foreign))*${GAP}+(?:user|role|connection|catalog)\b`;
/** A statement that may have a secret, up to its end. */
const STATEMENT = new RegExp(String.raw`${DEFINITION}(?:${STRING}|${COMMENT}|\x60[^\x60]*\x60|[^;])*`, "gis");
const VALUE = String.raw`(["'\x60]?${GAP}*(?:=>?)?${GAP}*)(${STRING}|(?<==>?\s*)[\w.-]+)`;
const SECRET_NAME = String.raw`password|identified\s+by|secret|token|credential|_key|key_id|secret_id|access_id|\burl|\buri|_url`;
const OPTION = new RegExp(String.raw`(${SECRET_NAME})\b${VALUE}`, "gis");
/** The function `s3` takes keys too. */
const KEY_OF_STORE = new RegExp(String.raw`(secret_key|session_token)\b(["'\x60]?\s*=>?\s*)(${STRING})`, "gis");

function blanked(whole: string, option: string, between: string, value: string): string {
  const isPlainAddress = /^(uri|_url)$/i.test(option) && !/@|password/i.test(value);
  // What is left does not parse, so it cannot set a secret by mistake.
  return isPlainAddress ? whole : `${option}${between}<secret>`;
}

/** `sql` with `<secret>` in the place of each password, key and token. */
export function withoutSecrets(sql: string): string {
  return sql.replace(STATEMENT, (statement) => statement.replace(OPTION, blanked)).replace(KEY_OF_STORE, blanked);
}
