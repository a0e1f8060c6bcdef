// The only ways by which a name or a value enters a statement.

export type Path = readonly string[];

export function name(text: string): string {
  return `\`${text.replaceAll("`", "``")}\``;
}

export function path(parts: Path): string {
  return parts.map(name).join(".");
}

export function text(value: string): string {
  return `'${value.replaceAll("'", "''")}'`;
}

/** A number that a user has typed or an address holds. */
export function number(value: string): string {
  if (!/^\d+(\.\d+)?$/.test(value.trim())) {
    throw new Error(`“${value}” is not a number.`);
  }
  return value.trim();
}

/** SQL that a user has typed, in brackets. It may end in a comment or a semicolon. */
export function bracketed(sql: string): string {
  const inner = sql.trim().replace(/;$/, "");
  return inner.includes("--") ? `(${inner}\n)` : `(${inner})`;
}

/** The clauses that are present, one on each line. */
export function clauses(...parts: readonly (string | false | undefined)[]): string {
  return parts.filter(Boolean).join("\n  ");
}

/** The names in a text such as ``a.b, `c d`.e``, which is how the server lists objects. */
export function parsePaths(list: string): Path[] {
  const paths: string[][] = [[]];
  for (const [token] of list.matchAll(/`(?:[^`]|``)*`|[^`.,\s]+|,/g)) {
    if (token === ",") {
      paths.push([]);
    } else {
      paths.at(-1)?.push(token.startsWith("`") ? token.slice(1, -1).replaceAll("``", "`") : token);
    }
  }
  return paths.filter((parts) => parts.length > 0);
}
