// Keeps passwords and keys out of what the console stores and shows. It changes only the values of secret options, in
// the statements that take such options and in the arguments of the function `s3`.

import { isComment, type Token, tokenize, unquoted, word } from "../data/tokens";

const MODIFIERS = ["or", "replace", "catalog", "storage", "external", "foreign"];
const KINDS_WITH_SECRETS = ["user", "role", "connection", "catalog"];
const SECRET_OPTION =
  /(^|[._-])(password|secret|token|credential)$|(access|secret|api|account|sas)[._-]?key([._-]id)?$|^(key|secret|access)_id$|^url$/i;
const ADDRESS_WITH_LOGIN = /:\/\/[^/\s]*:[^/\s]*@|[?&;]password=/i;
const QUOTED = /^([eE]?'|["`]|\$\$)/;
const CLOSED = /^([eE]?'.*'|".*"|`.*`|\$\$.*\$\$)$/s;

type Span = readonly [from: number, to: number];

/** If a statement that takes secrets starts at `position`, where its options start. */
function startOfOptions(tokens: readonly Token[], position: number): number | undefined {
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
  return KINDS_WITH_SECRETS.includes(word(tokens[kind])) ? name + 1 : undefined;
}

/** Whether the token at `position` starts the value of a secret option. */
function isSecret(tokens: readonly Token[], position: number): boolean {
  const [option, sign, value] = [tokens[position - 2], tokens[position - 1], tokens[position]];
  if (["=", "=>"].includes(word(sign))) {
    return SECRET_OPTION.test(unquoted(option)) || ADDRESS_WITH_LOGIN.test(word(value));
  }
  const followsKeyword =
    (word(sign) === "password" && word(option) !== "user") || (word(option) === "identified" && word(sign) === "by");
  return followsKeyword && !["=", "=>", "null", ";", ",", ")"].includes(word(value));
}

/** A value without quotes reaches as far as the next space. */
function spanOfValue(tokens: readonly Token[], position: number): Span {
  let last = position;
  const goesOn = (): boolean => tokens[last + 1]?.from === tokens[last]?.to && !/^[,;)]$/.test(word(tokens[last + 1]));
  while (!QUOTED.test(word(tokens[position])) && goesOn()) {
    last += 1;
  }
  return [tokens[position]?.from ?? 0, tokens[last]?.to ?? 0];
}

/** Within prose, only a value with both of its quotes counts. */
function secretsAmong(tokens: readonly Token[], isProse: boolean): Span[] {
  const spans: Span[] = [];
  let options: number | undefined;
  let isInCall = false;
  tokens.forEach((token, position) => {
    options = token.text === ";" ? undefined : (options ?? startOfOptions(tokens, position));
    isInCall = token.text === "(" ? word(tokens[position - 1]) === "s3" : isInCall && ![")", ";"].includes(token.text);
    const mayBeSecret =
      (isInCall || (options !== undefined && position > options)) && (!isProse || CLOSED.test(token.text));
    if (mayBeSecret && isSecret(tokens, position)) {
      spans.push(spanOfValue(tokens, position));
    }
  });
  return spans;
}

/** A statement that is commented out, over one line or several, still has its secrets. */
function secretsInComments(sql: string, tokens: readonly Token[]): Span[] {
  const inner = tokens.flatMap((token) => {
    const start = token.from + "--".length;
    const own = isComment(token) ? tokenize(sql.slice(start, token.to)) : [{ text: ";", from: 0, to: 0 }];
    return own.map(({ text, from, to }) => ({ text, from: start + from, to: start + to }));
  });
  return secretsAmong(inner, true);
}

/** `sql` with `<secret>` in the place of each password, key and token. That does not parse, so it cannot set one by mistake. */
export function withoutSecrets(sql: string): string {
  const tokens = tokenize(sql);
  const spans = [
    ...secretsAmong(
      tokens.filter((token) => !isComment(token)),
      false,
    ),
    ...secretsInComments(sql, tokens),
  ];
  return spans
    .sort((left, right) => right[0] - left[0])
    .reduce((text, [from, to]) => `${text.slice(0, from)}<secret>${text.slice(to)}`, sql);
}
