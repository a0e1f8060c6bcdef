// Keeps passwords and keys out of what the console stores and shows. It changes only the values of secret options, in
// the statements that take such options and in the arguments of the function `s3`.

import { isComment, quoteOf, type Token, tokenize, unquoted, word } from "../data/tokens";

const MODIFIERS = ["or", "replace", "catalog", "storage", "external", "foreign"];
const PASSWORD = /^password$/i;
const ANY_SECRET =
  /(^|[._-])(password|secret|token|credential)$|(access|secret|api|account|sas)[._-]?key([._-]id)?$|^(key|secret|access)_id$|^url$/i;
/** The names of the secret options, by the kind of object that a statement defines. */
const SECRET_OPTIONS = new Map([
  ["user", PASSWORD],
  ["role", PASSWORD],
  ["connection", ANY_SECRET],
  ["catalog", ANY_SECRET],
]);
/** With one of these, another statement has begun, even if a semicolon is missing. */
const OTHER_STATEMENTS = ["select", "update", "insert", "delete", "where"];
const ADDRESS_WITH_LOGIN = /:\/\/[^/\s]*:[^/\s]*@|[?&;]password=/i;
/** So much is read from the start of a statement that an unclosed quote has swallowed. */
const MAX_STATEMENT_LENGTH = 10_000;

type Span = readonly [from: number, to: number];

interface Options {
  /** The position of their first token. */
  readonly start: number;
  readonly secrets: RegExp;
}

/** The options of the statement that starts at `position`, if it takes secrets. */
function optionsAt(tokens: readonly Token[], position: number): Options | undefined {
  if (!["create", "alter"].includes(word(tokens[position]))) {
    return undefined;
  }
  let kind = position + 1;
  while (
    MODIFIERS.includes(word(tokens[kind])) &&
    (word(tokens[kind]) !== "catalog" || word(tokens[kind + 1]) === "connection")
  ) {
    kind += 1;
  }
  const name = kind + 1 + (word(tokens[kind + 1]) === "if" ? (word(tokens[kind + 2]) === "not" ? 3 : 2) : 0);
  const secrets = SECRET_OPTIONS.get(word(tokens[kind]));
  return secrets && { start: name + 1, secrets };
}

/** Whether the token at `position` starts the value of one of `secrets`. */
function isSecret(tokens: readonly Token[], position: number, secrets: RegExp): boolean {
  const [option, sign, value] = [tokens[position - 2], tokens[position - 1], tokens[position]];
  if (["=", "=>"].includes(word(sign))) {
    return secrets.test(unquoted(option)) || ADDRESS_WITH_LOGIN.test(word(value));
  }
  const followsName =
    (!quoteOf(sign) && secrets.test(word(sign))) || (word(option) === "identified" && word(sign) === "by");
  return followsName && !["=", "=>", "null", ";", ",", ")"].includes(word(value));
}

/** A value without quotes reaches as far as the next space. */
function spanOfValue(tokens: readonly Token[], position: number): Span {
  let last = position;
  const goesOn = (): boolean => tokens[last + 1]?.from === tokens[last]?.to && !/^[,;)]$/.test(word(tokens[last + 1]));
  while (!quoteOf(tokens[position]) && goesOn()) {
    last += 1;
  }
  return [tokens[position]?.from ?? 0, tokens[last]?.to ?? 0];
}

function isClosedString(token: Token): boolean {
  const quote = quoteOf(token);
  return !!quote && token.text.length > quote.length && token.text.endsWith(quote);
}

/** Within what may be prose, only a value with both of its quotes counts. */
function secretsAmong(tokens: readonly Token[], mayBeProse: boolean): Span[] {
  const spans: Span[] = [];
  let options: Options | undefined;
  let isInCall = false;
  tokens.forEach((token, position) => {
    const isEnd = token.text === ";" || (position >= (options?.start ?? 0) && OTHER_STATEMENTS.includes(word(token)));
    options = isEnd ? undefined : (optionsAt(tokens, position) ?? options);
    isInCall = token.text === "(" ? word(tokens[position - 1]) === "s3" : isInCall && ![")", ";"].includes(token.text);
    const secrets = isInCall ? ANY_SECRET : options && position > options.start && options.secrets;
    if (secrets && (!mayBeProse || isClosedString(token)) && isSecret(tokens, position, secrets)) {
      spans.push(spanOfValue(tokens, position));
    }
  });
  return spans;
}

function tokensBetween(sql: string, start: number, end: number): Token[] {
  return tokenize(sql.slice(start, end)).map(({ text, from, to }) => ({ text, from: start + from, to: start + to }));
}

/** A statement that is commented out, over one line or several, still has its secrets. */
function secretsInComments(sql: string, tokens: readonly Token[]): Span[] {
  const inner = tokens.flatMap((token) => {
    if (!isComment(token)) {
      return [{ ...token, text: ";" }];
    }
    // The prose before the statement may have an apostrophe.
    return tokensBetween(sql, token.from + Math.max("--".length, token.text.search(/\b(create|alter)\s/i)), token.to);
  });
  return secretsAmong(inner, true);
}

/** After a quote that is not closed yet, all strings are taken for code and all code for strings. */
function secretsPastAnOpenQuote(sql: string, tokens: readonly Token[]): Span[] {
  const last = tokens.at(-1);
  const starts =
    last && quoteOf(last) && !isClosedString(last) ? sql.matchAll(/(?:^|;)[ \t]*(?:create|alter)\s/gim) : [];
  return Array.from(starts, ({ index }) =>
    secretsAmong(tokensBetween(sql, index, index + MAX_STATEMENT_LENGTH), true),
  ).flat();
}

/** `sql` with `<secret>` in the place of each password, key and token. That does not parse, so it cannot set one by mistake. */
export function withoutSecrets(sql: string): string {
  const tokens = tokenize(sql);
  const code = tokens.filter((token) => !isComment(token));
  const spans = [
    ...secretsAmong(code, false),
    ...secretsInComments(sql, tokens),
    ...secretsPastAnOpenQuote(sql, tokens),
  ];
  let [blanked, end] = ["", 0];
  for (const [from, to] of spans.sort((left, right) => left[0] - right[0])) {
    blanked += from >= end ? `${sql.slice(end, from)}<secret>` : "";
    end = Math.max(end, to);
  }
  return blanked + sql.slice(end);
}
