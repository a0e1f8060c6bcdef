import { SQLDialect } from "@codemirror/lang-sql";
import { HighlightStyle, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { python } from "@codemirror/legacy-modes/mode/python";
import { shell } from "@codemirror/legacy-modes/mode/shell";
import type { Extension } from "@codemirror/state";
import { tags } from "@lezer/highlight";
import { KEYWORDS } from "./keywords";

const dialect = SQLDialect.define({
  keywords: KEYWORDS.join(" "),
  types:
    "array bigint binary boolean char date decimal double float int map smallint string struct time timestamp timestamptz tinyint uuid varchar",
  identifierQuotes: '`"',
  doubleDollarQuotedStrings: true,
});

export const LANGUAGES: Readonly<Record<string, Extension>> = {
  SQL: dialect.language,
  PYTHON: StreamLanguage.define(python),
  SHELL: StreamLanguage.define(shell),
};

export const highlighting = syntaxHighlighting(
  HighlightStyle.define([
    { tag: tags.keyword, color: "var(--syntax-keyword)" },
    { tag: tags.string, color: "var(--syntax-string)" },
    { tag: tags.special(tags.string), color: "inherit" },
    { tag: [tags.number, tags.bool, tags.null, tags.typeName], color: "var(--syntax-number)" },
    { tag: tags.comment, color: "var(--muted)" },
  ]),
);
