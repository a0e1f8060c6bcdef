// Divides SQL into tokens. The text may be unfinished, so a string or a comment may lack its end.

export interface Token {
  readonly text: string;
  readonly from: number;
  readonly to: number;
}

const START = /--|\/\*|\$\$|[eE]'|[\p{L}\p{N}_$]+|=>|\S/gu;

/** For each way to open a string or a comment, the marks that matter within it. Only the opening's own end closes it. */
const INSIDE = new Map<string, readonly [marks: RegExp, end: string]>([
  ["--", [/(?=\n)/g, ""]],
  ["/*", [/\/\*|\*\//g, "*/"]],
  ["$$", [/\$\$/g, "$$"]],
  ["e'", [/\\.|''|'/gs, "'"]],
  ["'", [/''|'/g, "'"]],
  ['"', [/""|"/g, '"']],
  ["`", [/``|`/g, "`"]],
]);

/** Where the token ends whose `opening` reaches to `position`. Comments nest. */
function endOf(text: string, opening: string, position: number): number {
  const [marks, end] = INSIDE.get(opening.toLowerCase()) ?? [];
  if (!marks) {
    return position;
  }
  marks.lastIndex = position;
  for (let depth = 1; depth > 0; ) {
    const [mark] = marks.exec(text) ?? [];
    if (mark === undefined) {
      return text.length;
    }
    depth += Number(mark === "/*") - Number(mark === end);
  }
  return marks.lastIndex;
}

export function tokenize(text: string): Token[] {
  const tokens: Token[] = [];
  START.lastIndex = 0;
  for (let match = START.exec(text); match; match = START.exec(text)) {
    START.lastIndex = endOf(text, match[0], START.lastIndex);
    tokens.push({ text: text.slice(match.index, START.lastIndex), from: match.index, to: START.lastIndex });
  }
  return tokens;
}

export function isComment({ text }: Token): boolean {
  return text.startsWith("--") || text.startsWith("/*");
}

/** The quote that a string or a quoted name starts with. */
export function quoteOf(token: Token | undefined): string | undefined {
  return /^(?:[eE](?='))?(['"`]|\$\$)/.exec(token?.text ?? "")?.[1];
}

export function isName(token: Token | undefined): boolean {
  return /^(?![eE]')[\p{L}_`"]/u.test(token?.text ?? "");
}

/** The text of a token in small letters, which is empty past the last token. */
export function word(token: Token | undefined): string {
  return token?.text.toLowerCase() ?? "";
}

/** The text of a name or a string without its quotes. */
export function unquoted(token: Token | undefined): string {
  const text = token?.text ?? "";
  const [quote] = /^[`"']/.exec(text) ?? [];
  return quote
    ? text
        .slice(1)
        .replace(new RegExp(`${quote}$`), "")
        .replaceAll(quote + quote, quote)
    : text;
}
