// Divides SQL into tokens. The text may be unfinished, so a string or a comment may lack its end.

export interface Token {
  readonly text: string;
  readonly from: number;
  readonly to: number;
}

const TOKEN =
  /--[^\n]*|\/\*|[eE]'(?:[^'\\]+|\\.?|'')*'?|'(?:[^']+|'')*'?|\$\$.*?(?:\$\$|$)|`(?:[^`]+|``)*`?|"(?:[^"]+|"")*"?|[\p{L}\p{N}_$]+|=>|\S/gsu;
const COMMENT_MARK = /\/\*|\*\//g;

/** Where the comment ends that has begun before `position`. Comments nest. */
function endOfComment(text: string, position: number): number {
  COMMENT_MARK.lastIndex = position;
  for (let depth = 1; depth > 0; ) {
    const mark = COMMENT_MARK.exec(text);
    if (!mark) {
      return text.length;
    }
    depth += mark[0] === "/*" ? 1 : -1;
  }
  return COMMENT_MARK.lastIndex;
}

export function tokenize(text: string): Token[] {
  const tokens: Token[] = [];
  TOKEN.lastIndex = 0;
  for (let match = TOKEN.exec(text); match; match = TOKEN.exec(text)) {
    if (match[0] === "/*") {
      TOKEN.lastIndex = endOfComment(text, TOKEN.lastIndex);
    }
    tokens.push({ text: text.slice(match.index, TOKEN.lastIndex), from: match.index, to: TOKEN.lastIndex });
  }
  return tokens;
}

export function isComment({ text }: Token): boolean {
  return text.startsWith("--") || text.startsWith("/*");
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
